"""Learners and the model format."""
