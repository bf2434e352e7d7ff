"""What to change, and what each change would save."""
