"""A tokenizer for a small invented language, with a token for each of its words."""

import json
import string
from collections.abc import Iterable

from compart_jax.text import tokenizers
from compart_jax.text.tokenizer_json import END_NAME


def word_tokenizer(words: Iterable[str], endings: Iterable[str] = ()) -> tokenizers.Tokenizer:
    """`endings` continue a word. Other words, such as those of a presentation, are spelt out."""
    characters = tokenizers.SPACE_MARK + string.ascii_letters + string.digits + ".,-'\u02bc"
    pieces = dict.fromkeys([END_NAME, *(tokenizers.SPACE_MARK + word for word in words), *characters, *endings])
    spaces = {"type": "Metaspace", "replacement": tokenizers.SPACE_MARK, "prepend_scheme": "always", "split": True}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    description = {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": END_NAME, "special": True, **flags}],
        "pre_tokenizer": spaces,
        "decoder": spaces,
        "model": {"type": "Unigram", "unk_id": None, "vocab": [[piece, -1.0] for piece in pieces]},
    }
    return tokenizers.from_content(json.dumps(description).encode(), "The tokenizer of words")
