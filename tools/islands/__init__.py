"""Runs an island experiment, and reads and writes its output directory."""
