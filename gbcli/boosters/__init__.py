"""What one round does."""
