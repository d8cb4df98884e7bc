"""Classifiers, calibration, ensembles, and the trained model with its file format."""
