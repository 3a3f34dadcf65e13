"""The user's variables and files: what they are, what a turn changed, and how to take that back."""
