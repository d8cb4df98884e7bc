"""Splits, metrics and the experiments made of them."""
