"""Reading and writing the tree files of other tools. See docs/tree-files.md."""
