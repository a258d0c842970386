"""Real robots over their serial ports: flashing, collecting and replaying."""
