"""From JSON to numbered terms, and from those to what the kernels read."""
