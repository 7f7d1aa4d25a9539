"""Counting from rows, where the tree has no node to ask."""
