"""What a user can ask for: recipes and studies, and their validation."""
