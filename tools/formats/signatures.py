"""Patterns for the first bytes of each text format."""

JSON_START = rb"\s*(\[\s*)?\{"
NEXUS_HEADER = rb"(?i)\s*#NEXUS"
AVIDA_HEADER = rb"\s*#(filetype|format)[ \t]"
GRAPHML_START = rb"(?s)\s*(<[?!].{0,4096}?)?<(\w+:)?graphml\b"
# PHYLIP puts the number of trees on the first line, and PAML the numbers of taxa and trees.
COUNT_HEADER = rb"\s*(\d+[ \t]+)?(?P<tree_count>[1-9]\d{0,8})(\s*(?=\()|[ \t]*[\r\n]\s*(?=\[))"
NEWICK_START = rb"(?s)(%s)?(\s|(#|//)[^\r\n]*+)*+(\[.*?\]\s*)?\(" % COUNT_HEADER
