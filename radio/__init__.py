"""The simulated radio: which robots receive each packet. It treats packets as opaque bytes."""
