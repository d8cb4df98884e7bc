"""Parses concordance queries and matches them against texts. docs/evidence.md gives the syntax."""
