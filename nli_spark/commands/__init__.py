"""The jobs, each implemented from reading its input to publishing its output."""
