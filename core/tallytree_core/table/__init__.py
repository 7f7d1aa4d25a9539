"""Dictionary-coded tables.

`load` is the way in: `read` and `text` turn a source into `shard`s of values as they were written, and `types` decides
how to read those. `table` puts the shards under one `dictionary` for each column. `shard_file` keeps a shard on disk.
"""
