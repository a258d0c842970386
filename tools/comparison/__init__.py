"""Distances and statistical tests between the trees of many runs. See docs/compare.md."""
