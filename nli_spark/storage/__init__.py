"""File locations, the user's cache folder, and the atomic publishing of outputs."""
