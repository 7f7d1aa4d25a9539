"""What is kept on disk: the catalogue, the shards, and the datasets made of them."""
