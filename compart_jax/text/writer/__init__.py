"""From documents to a folder of token shards."""
