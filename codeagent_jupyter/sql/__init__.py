"""Read-only SQL on frames, files and databases."""
