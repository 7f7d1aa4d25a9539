"""What is done with a finished tree: sending rows down it, and judging how well it predicts."""
