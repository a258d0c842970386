"""Runs the replicates of each condition of a study, and tabulates and compares the results."""
