"""The tree itself: AD nodes and Vary nodes in flat arrays."""
