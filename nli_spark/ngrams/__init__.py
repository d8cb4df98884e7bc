"""Recurring n-grams in NumPy: their keys, the recurrence that finds them, and a vocabulary of them."""
