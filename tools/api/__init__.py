"""The public calls, by topic. Each command is a thin layer over one of them."""
