"""The reduce step: from a key's cross-table to its groups of categories and their test. Begin at `reducer`."""
