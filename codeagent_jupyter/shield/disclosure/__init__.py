"""Disclosure control for SQL: which figures about protected tables the model may have."""
