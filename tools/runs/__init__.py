"""Runs a swarm experiment, and reads and writes its run directory."""
