"""Each job from its input to its published output."""
