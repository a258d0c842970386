"""Phylogenies: the lineage table, its subtrees and its measures."""
