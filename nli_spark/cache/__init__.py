"""Slow work on texts, such as parsing, kept so that none is done twice. docs/cache.md gives the layout."""
