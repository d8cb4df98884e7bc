"""The versions that `retrain` keeps, and which of them serves. docs/registry.md gives the format."""
