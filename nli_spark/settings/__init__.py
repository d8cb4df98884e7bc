"""User settings: recipes, studies and their validation."""
