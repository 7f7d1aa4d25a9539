"""The map step: from a shard's rows to cross-tables. Begin at `mapper`."""
