"""The output loss, fused with the head so that the full logits never exist."""
