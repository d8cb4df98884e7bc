"""Builds a corpus from the rows that were read: labels, filters, the catalog, authors, duplicates and boilerplate."""
