"""Confidence intervals and tests that treat authors, not texts, as independent. See docs/statistics.md."""
