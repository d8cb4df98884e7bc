"""These benchmarks measure speed, memory and accuracy. Run one from the root: python -m benchmarks.NAME --help"""
