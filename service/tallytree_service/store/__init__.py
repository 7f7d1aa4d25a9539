"""What is kept on disk: the catalogue and the shard files. Start with store.py."""
