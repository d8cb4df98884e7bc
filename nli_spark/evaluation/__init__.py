"""Splits, protocols, metrics, significance and the sweep."""
