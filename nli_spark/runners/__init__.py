"""The runners, which execute a job locally or on Spark. Code outside this package never asks which one it has."""
