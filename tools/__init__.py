"""Tools for the host: the command line, run directories, phylogeny and reports."""
