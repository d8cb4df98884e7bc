"""Corpus analyses: the leakage audit, over-use and under-use, concordances, profiles and feature selection."""
