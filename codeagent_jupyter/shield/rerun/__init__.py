"""Runs code again by only those operations that keep to each person's rows, to clear computed columns."""
