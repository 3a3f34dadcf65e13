"""Measurements of the product. docs/benchmarks.md has the methods and the figures."""
