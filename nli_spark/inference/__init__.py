"""Intervals and tests that take authors, and not texts, to be independent. docs/statistics.md gives the methods."""
