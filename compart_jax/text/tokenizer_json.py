"""Any of our tokenizers as a `tokenizer.json` that gives the same ids in Hugging Face's libraries."""

import base64
import json
from typing import Any

import sentencepiece

from compart_jax.text import sentencepiece_options, tokenizers
from compart_jax.text.tokenizers import SPACE_MARK, Tokenizer

Description = dict[str, Any]

END_NAME = "<|endoftext|>"
_AWKWARD_TEXTS = (
    "The cat sat on the mat, and 1,234 others didn't.",
    "  def f(x):\n\t\treturn  x        # spaces \n\n",
    "Größe naïve ﬁn e\u0301 мир مرحبا 你好 🙂",
)
_TOKENS_TRIED = 4096


def describe(tokenizer: Tokenizer) -> Description:
    if isinstance(tokenizer, tokenizers.HuggingFaceTokenizer):
        return tokenizer.description()
    if isinstance(tokenizer, tokenizers.SentencePieceTokenizer):
        return _from_sentencepiece(tokenizer.content)
    return _description(_bpe({f"<0x{byte:02X}>": byte for byte in range(256)}, []), [], [])


def convert(tokenizer: Tokenizer) -> tuple[bytes, str, str]:
    """The file's content, and the names of the tokens that open and end a document. Only another start is added."""
    description, start, end = describe(tokenizer), tokenizer.start_of_document, tokenizer.end_of_document
    added = {token["id"]: token for token in description.get("added_tokens") or ()}
    borders = (description.get("post_processor") or {}).get("special_tokens", {})
    if tokenizers.END in borders:
        names = [borders[key]["tokens"][0] for key in (tokenizers.START, tokenizers.END)]
    else:
        names = [added.setdefault(end, special(end, END_NAME))["content"]] * 2
    processor = template({names[0]: (start, names[0])}) if start != end else None
    description |= {"added_tokens": [added[index] for index in sorted(added)], "post_processor": processor}
    return json.dumps(description, ensure_ascii=False).encode(), names[0], names[1]


def template(tokens: dict[str, tuple[int, str]]) -> Description:
    """A post-processor that puts the first token before a text, and any other after it. Each is an id and a name."""
    first, *others = ({"SpecialToken": {"id": key, "type_id": 0}} for key in tokens)
    single, second = ([first, {"Sequence": {"id": text, "type_id": 0}}, *others] for text in "AB")
    by_key = {key: {"id": key, "ids": [index], "tokens": [name]} for key, (index, name) in tokens.items()}
    return {"type": "TemplateProcessing", "single": single, "pair": single + second, "special_tokens": by_key}


def first_difference(first: Tokenizer, second: Tokenizer) -> str | None:
    """A text that the two give different ids, among awkward ones and the texts of many of `first`'s tokens."""
    ids = range(0, first.vocab_size, -(-first.vocab_size // _TOKENS_TRIED))
    # Part of a character decodes to the replacement character, which says nothing of the token.
    words = [word for index in ids if "\ufffd" not in (word := first.decode([index]))]
    texts = [*_AWKWARD_TEXTS, *("".join(words[start : start + 8]) for start in range(0, len(words), 8))]
    encoded = zip(texts, first.encode_batch(texts), second.encode_batch(texts), strict=True)
    return next((text for text, ours, theirs in encoded if ours.tolist() != theirs.tolist()), None)


def _from_sentencepiece(content: bytes) -> Description:
    """Pieces hold real spaces here. A literal space mark then falls back to its bytes, as it does in training."""
    processor = sentencepiece.SentencePieceProcessor(model_proto=content)
    options = sentencepiece_options.Options(content)
    ids = range(processor.get_piece_size())
    pieces = [processor.id_to_piece(index).replace(SPACE_MARK, " ") for index in ids]
    unknown = processor.unk_id()
    controls = [index for index in ids if processor.is_control(index) or index == unknown]
    whole = sentencepiece_options.user_defined(content) if options.is_bpe else []
    if options.is_bpe:
        merged = sorted(set(ids) - {*controls, *whole}, key=lambda index: (-processor.get_score(index), index))
        merges = _merges([pieces[index] for index in merged if not processor.is_byte(index)])
        model = _bpe(dict(zip(pieces, ids, strict=True)), merges) | {"unk_token": pieces[unknown], "fuse_unk": True}
    else:
        scored = [[pieces[index], processor.get_score(index)] for index in ids]
        model = {"type": "Unigram", "unk_id": unknown, "vocab": scored}

    normalizers: list[Description] = []
    if options.character_map:
        rules = base64.b64encode(options.character_map).decode()
        normalizers.append({"type": "Precompiled", "precompiled_charsmap": rules})
    if options.character_map or options.remove_extra_whitespaces or not options.byte_fallback:
        normalizers.append({"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "})
    if options.remove_extra_whitespaces:
        normalizers.append({"type": "Replace", "pattern": {"Regex": r"\A +| +\z| +(?= )"}, "content": ""})
    if options.add_dummy_prefix:
        normalizers.append({"type": "Prepend", "prepend": " "})
        # Ours gives a text that starts with a literal space mark no prefix.
        normalizers.append({"type": "Replace", "pattern": {"Regex": rf"\A (?={SPACE_MARK})"}, "content": ""})
    decoders = [{"type": "Strip", "content": " ", "start": 1, "stop": 0}] if options.add_dummy_prefix else []
    description = _description(model | {"byte_fallback": options.byte_fallback}, normalizers, decoders)
    added = [special(index, pieces[index]) for index in controls]
    added += [special(index, pieces[index]) | {"special": False, "normalized": True} for index in whole]
    return description | {"added_tokens": added}


def _merges(pieces: list[str]) -> list[tuple[str, str]]:
    """SentencePiece joins any two neighbours that make a piece, the best piece first, so every split is a merge."""
    known = set(pieces)
    splits = ((piece[:cut], piece[cut:]) for piece in pieces for cut in range(len(piece) - 1, 0, -1))
    return [split for split in splits if known.issuperset(split)]


def _bpe(vocab: dict[str, int], merges: list[tuple[str, str]]) -> Description:
    return {"type": "BPE", "byte_fallback": True, "vocab": vocab, "merges": merges}


def _description(model: Description, normalizers: list[Description], decoders: list[Description]) -> Description:
    return {
        "version": "1.0",
        "normalizer": {"type": "Sequence", "normalizers": normalizers} if normalizers else None,
        "pre_tokenizer": None,
        "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}, *decoders]},
        "model": model,
    }


def special(index: int, content: str) -> Description:
    unmatched = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    return {"id": index, "content": content, **unmatched, "special": True}
