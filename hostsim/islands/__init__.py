"""The island model: populations that exchange migrants. See docs/islands.md."""
