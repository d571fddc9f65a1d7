"""What a compartment reads: corpora of token shards, the built-in corpus, and noise."""
