"""Learners, calibration, ensembles, and the model with its files."""
