"""Finds a corpus's layout, and reads each file format into rows of one schema."""
