"""Tokenisation, text normalisation, and the data types for annotation and corrections."""
