"""Where things are kept, and how an output appears whole or not at all."""
