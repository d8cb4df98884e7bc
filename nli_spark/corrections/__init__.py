"""The layer of corrections: spans of a text, each with its correction and its type. See docs/corrections.md."""
