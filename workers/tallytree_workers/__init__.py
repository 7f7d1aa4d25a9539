"""Map and reduce tasks, and the two runners that carry them out."""
