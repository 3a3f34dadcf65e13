"""Ties an answer to the tool results behind it."""
