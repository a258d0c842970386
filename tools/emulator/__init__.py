"""Emulated boards: MicroPython processes on pseudo-terminals, in a simulated arena."""
