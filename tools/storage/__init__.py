"""The storage layer that run, islands, study and trial directories share."""
