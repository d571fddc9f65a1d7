"""Rewrites text word by word: through a dictionary, into Latin letters, or into a generated language."""
