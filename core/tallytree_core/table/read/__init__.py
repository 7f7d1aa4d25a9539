"""Readers: from the bytes of a file, or a data frame, to shards and the types of their columns."""
