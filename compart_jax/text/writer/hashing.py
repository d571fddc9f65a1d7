"""The hashes that stored folders depend on: a document's side of the split, and the fingerprint of the tokens."""

import dataclasses
import hashlib
import json

import numpy as np

_PRIME = 2**130 - 5


def position(document: str) -> float:
    """A number in [0, 1) that only the text decides. A document below the validation fraction is validation."""
    return (int.from_bytes(hashlib.blake2b(document.encode(), digest_size=8).digest()) >> 11) / 2**53


@dataclasses.dataclass(frozen=True)
class TokenDigest:
    """A run of ids read as one number, modulo a prime. Digests join as their runs do, wherever those were cut."""

    tokens: int = 0
    residue: int = 0

    @classmethod
    def of(cls, ids: np.ndarray) -> "TokenDigest":
        return cls(len(ids), int.from_bytes(ids.astype(">u4").tobytes()) % _PRIME)

    def __add__(self, later: "TokenDigest") -> "TokenDigest":
        shifted = self.residue * pow(2**32, later.tokens, _PRIME)
        return TokenDigest(self.tokens + later.tokens, (shifted + later.residue) % _PRIME)


def fingerprint(tokenizer_fingerprint: str, train: TokenDigest, val: TokenDigest) -> str:
    summary = [tokenizer_fingerprint, train.tokens, train.residue, val.tokens, val.residue]
    return hashlib.sha256(json.dumps(summary).encode()).hexdigest()[:32]
