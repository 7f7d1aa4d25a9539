"""The controller's step: from the reducers' offers to the tree's next level. Begin at `sapling`."""
