"""The version of nli-spark."""

__version__ = "0.4.0"
