"""The tools that work on the user's live variables."""
