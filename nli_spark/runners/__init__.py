"""Where work runs. Nothing outside this folder asks which runner it has."""
