"""Scratch: the model's Python in a confined process, on copies of the user's variables."""
