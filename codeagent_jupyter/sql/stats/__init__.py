"""Tests and models on a query's rows: formula, design, fit, report."""
