"""Converts the firmware's lineage records, from a simulation or from serial logs, to a lineage."""
