"""Helpers and reference models that several test modules share."""
