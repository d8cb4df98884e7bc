"""The model registry, which stores the versions that `retrain` trains and records which one is serving.

docs/registry.md describes the format.
"""
