"""Measurements on real corpora. Run each from the project's root: python -m benchmarks.NAME --help"""
