"""Dictionary-coded tables: read, encode, store, filter."""
