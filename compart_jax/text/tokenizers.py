"""The tokenizers that a folder of shards can hold, behind one interface."""

import abc
import codecs
import functools
import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import sentencepiece

from compart_jax.errors import UserError
from compart_jax.io import storage
from compart_jax.text import sentencepiece_options
from compart_jax.text.repeats import BORDER, RepeatEncoder

SPACE_MARK = "\u2581"  # How SentencePiece writes a space.
# A tokenizer.json's post-processor may say under these keys which ids open and end a document.
START, END = "start_of_document", "end_of_document"
_HIDDEN = "\ufdd0\ufdef special \ufdd0"  # Unicode keeps these characters out of texts.


class Tokenizer(abc.ABC):
    """Text to ids and back. No text encodes to `end_of_document`, not even that token's own name."""

    file_name: str
    vocab_size: int
    end_of_document: int
    start_of_document: int  # The end of the document before, unless a model has an id of its own for that.
    lacks_end = False  # Its file has no such token, so the id after its last one serves.

    def __init__(self, content: bytes) -> None:
        self.content = content
        self.fingerprint = hashlib.sha256(content).hexdigest()[:32]

    @abc.abstractmethod
    def encode_batch(self, texts: Sequence[str]) -> list[np.ndarray]:
        """The ids of each text. Several threads may call it at once."""

    @abc.abstractmethod
    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        """The text of `ids`, in which special ids stand for nothing."""

    @abc.abstractmethod
    def byte_lengths(self) -> np.ndarray:
        """[V]: the UTF-8 bytes that each id stands for, 0 for special ids."""

    def target_bytes(self, ids_BxL: np.ndarray) -> int:
        """The bytes of text that all ids but each sequence's first stand for."""
        openings = np.sum((ids_BxL[:, :-1] == self.start_of_document) & (ids_BxL[:, 1:] != self.end_of_document))
        return int(self.byte_lengths()[ids_BxL[:, 1:]].sum() - self.prefix_bytes() * openings)

    def prefix_bytes(self) -> int:
        """Many tokenizers put a space before each document. It is what one word has more than half of two."""
        lengths = self.byte_lengths()
        one, two = (lengths[self.encode(text)].sum() for text in ("a", "a a"))
        return int(2 * one + 1 - two)

    def encode(self, text: str) -> list[int]:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise UserError(f"The text has a lone surrogate at position {error.start}. Remove it.") from None
        return self.encode_batch([text])[0].tolist()

    def word_id(self, word: str) -> int | None:
        """The id of a word after a space, if that is one token."""
        before, ids = self.encode_batch(["a", f"a {word}"])
        return int(ids[-1]) if len(ids) == len(before) + 1 else None

    def with_words(self, words: Sequence[str], count: int) -> "Tokenizer":
        """With `count` more ids, among them one for each word after a space. Only SentencePiece can take more."""
        return self

    def encode_documents(self, texts: Sequence[str]) -> np.ndarray:
        """The ids of all the texts in a row, with `end_of_document` after each and any other start before it."""
        start = [self.start_of_document] if self.start_of_document != self.end_of_document else []
        pieces = [np.array(ids, np.int32) for ids in (start, [], [self.end_of_document])] * len(texts)
        pieces[1::3] = self.encode_batch(texts)
        return np.concatenate(pieces or [np.zeros(0, np.int32)])


class SentencePieceTokenizer(Tokenizer):
    file_name = "tokenizer.model"
    # BPE slows down on long strings, so they are cut where no piece can span the cut, which changes no id.
    _STRETCH = 1024
    _SPAN = 2**21  # Bounds the memory that the search for repeated words takes.
    _PLACES_TRIED = 64

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        if not content:
            raise ValueError("the file is empty")
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=content)
        self._pieces = self._processor.get_piece_size()
        self.lacks_end = self._processor.eos_id() < 0
        self.start_of_document = self.end_of_document = self._pieces if self.lacks_end else self._processor.eos_id()
        self.vocab_size = self._pieces + self.lacks_end

        options = sentencepiece_options.Options(content)
        keeps_text = not options.character_map and not options.remove_extra_whitespaces
        self._escapes_mark = keeps_text and options.byte_fallback and not options.treat_whitespace_as_suffix
        self._may_cut = self._escapes_mark and options.is_bpe
        texts = [self._text_of(index) for index in range(self._pieces) if not self._processor.is_byte(index)]
        self._pairs_in_pieces = {text[at : at + 2] for text in texts for at in range(len(text) - 1)}
        self._border_id = self._processor.piece_to_id("<0x00>")
        self._repeats = None
        if self._may_cut and not options.add_dummy_prefix and not any(BORDER in text for text in texts):
            self._repeats = RepeatEncoder(texts, self._encode_in_stretches, self._border_id)
        self._mark_ids = np.array([self._processor.piece_to_id(f"<0x{b:02X}>") for b in SPACE_MARK.encode()], np.int32)
        self._continuation = self._processor
        if options.add_dummy_prefix:
            # Only a document's first stretch takes the dummy prefix.
            model = sentencepiece_options.without_dummy_prefix(content)
            self._continuation = sentencepiece.SentencePieceProcessor(model_proto=model)

    def encode_batch(self, texts: Sequence[str]) -> list[np.ndarray]:
        apart = [self._escapes_mark and (len(text) > 2 * self._STRETCH or SPACE_MARK in text) for text in texts]
        whole = iter(self._encode(self._processor, [text for text, own in zip(texts, apart, strict=True) if not own]))
        return [self._encode_in_stretches(text) if own else next(whole) for text, own in zip(texts, apart, strict=True)]

    def encode_documents(self, texts: Sequence[str]) -> np.ndarray:
        joined = BORDER.join([*texts, ""])
        if self._repeats is None or not texts or joined.count(BORDER) != len(texts):
            return super().encode_documents(texts)
        ids = np.concatenate([self._repeats(span) for span in self._stretches(joined, self._SPAN)])
        ids[ids == self._border_id] = self.end_of_document
        return ids

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        return self._processor.decode([int(token) for token in ids if token != self.end_of_document])

    def byte_lengths(self) -> np.ndarray:
        lengths = np.zeros(self.vocab_size, np.int64)
        processor = self._processor
        for index in range(self._pieces):
            if processor.is_byte(index):
                lengths[index] = 1
            elif not (processor.is_unknown(index) or processor.is_control(index) or processor.is_unused(index)):
                lengths[index] = len(self._text_of(index).encode())
        return lengths

    def with_words(self, words: Sequence[str], count: int) -> Tokenizer:
        pieces = dict.fromkeys(SPACE_MARK + word for word in words)
        new = [piece for piece in pieces if self._processor.is_unknown(self._processor.piece_to_id(piece))]
        return SentencePieceTokenizer(sentencepiece_options.with_pieces(self.content, new, count))

    def _text_of(self, index: int) -> str:
        return self._processor.id_to_piece(index).replace(SPACE_MARK, " ")

    @staticmethod
    def _encode(processor: sentencepiece.SentencePieceProcessor, texts: list[str]) -> list[np.ndarray]:
        return list(processor.encode(texts, return_type="numpy", num_threads=1))

    def _encode_in_stretches(self, text: str) -> np.ndarray:
        """A literal space mark goes as its bytes: as a piece it would decode to a space."""
        ids: list[np.ndarray] = []
        for run in text.split(SPACE_MARK):
            stretches = list(self._stretches(run, self._STRETCH))
            if ids:
                ids.append(self._mark_ids)
            else:
                ids += self._encode(self._processor, [stretches.pop(0)])
            if stretches:
                ids += self._encode(self._continuation, stretches)
        return np.concatenate(ids)

    def _stretches(self, text: str, size: int) -> Iterator[str]:
        start = 0
        for target in range(size, len(text) - self._PLACES_TRIED, size) if self._may_cut else ():
            for cut in range(target, target + self._PLACES_TRIED):
                if text[cut - 1 : cut + 1] not in self._pairs_in_pieces:
                    yield text[start:cut]
                    start = cut
                    break
        yield text[start:]


class ByteTokenizer(Tokenizer):
    """Id b is byte b of the UTF-8 text."""

    file_name = "tokenizer.bytes"
    CONTENT = b'{"format_version": 1, "kind": "bytes"}\n'
    vocab_size = 257
    start_of_document = end_of_document = 256

    def __init__(self, content: bytes = CONTENT) -> None:
        if content != self.CONTENT:
            raise ValueError("this release knows only version 1 of the byte tokenizer")
        super().__init__(content)

    def encode_batch(self, texts: Sequence[str]) -> list[np.ndarray]:
        return [np.frombuffer(text.encode(), np.uint8).astype(np.int32) for text in texts]

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        return bytes(int(token) for token in ids if token != self.end_of_document).decode(errors="replace")

    def byte_lengths(self) -> np.ndarray:
        return (np.arange(self.vocab_size) != self.end_of_document).astype(np.int64)


class HuggingFaceTokenizer(Tokenizer):
    file_name = "tokenizer.json"
    _END_NAMES = ("<|endoftext|>", "<|end_of_text|>", "</s>", "<eos>", "[EOS]", "[SEP]")

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        import tokenizers

        description = self.description()
        self._is_byte_level = '"ByteLevel"' in json.dumps(list(map(description.get, ("pre_tokenizer", "decoder"))))
        self._prefix, self._suffix = map(description["model"].get, ("continuing_subword_prefix", "end_of_word_suffix"))
        loaded: Any = tokenizers.Tokenizer.from_str(json.dumps(_with_special_tokens_hidden(description)))
        if hasattr(loaded, "compile"):
            self._compiled = loaded.compile()
            self._encode = functools.partial(self._compiled.encode, encode_special_tokens=True)
            self._added = self._compiled.added_tokens
        else:  # Before tokenizers 1.0, which `transformers` may hold back.
            loaded.encode_special_tokens = True
            self._compiled, self._encode = loaded, loaded.encode
            self._added = loaded.get_added_tokens_decoder()
        self._id_by_token = self._compiled.get_vocab()
        size = max(self._id_by_token.values()) + 1
        special = {token.content.removeprefix(_HIDDEN): index for index, token in self._added.items() if token.special}
        usual_end = next((special[name] for name in self._END_NAMES if name in special), size)
        borders = (description.get("post_processor") or {}).get("special_tokens", {})
        self.start_of_document, self.end_of_document = (
            borders[key]["ids"][0] if key in borders else usual_end for key in (START, END)
        )
        self.lacks_end, self.added_ids = self.end_of_document == size, set(self._added)
        self.vocab_size = size + self.lacks_end

    def description(self) -> dict[str, Any]:
        """The file's JSON as it is applied here: without truncation, padding or dropout."""
        description = json.loads(self.content) | {"truncation": None, "padding": None}
        if description["model"].get("dropout"):
            description["model"]["dropout"] = None
        return description

    def encode_batch(self, texts: Sequence[str]) -> list[np.ndarray]:
        try:
            return [np.array(self._encode(text, add_special_tokens=False).ids, np.int32) for text in texts]
        except Exception as error:  # The library has no kind of its own.
            raise UserError(f"The tokenizer cannot write a text ({error}). Use a corpus in that script.") from None

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        borders = self.start_of_document, self.end_of_document
        return self._compiled.decode([int(token) for token in ids if token not in borders])

    def byte_lengths(self) -> np.ndarray:
        lengths = np.zeros(self.vocab_size, np.int64)
        for token, index in self._id_by_token.items():
            if index in self._added:
                lengths[index] = 0 if self._added[index].special else len(self._added[index].content.encode())
            elif self._is_byte_level:
                lengths[index] = len(token)  # Each character stands for one byte.
            elif re.fullmatch("<0x[0-9A-F]{2}>", token):
                lengths[index] = 1
            else:
                lengths[index] = len(self._text_of(token).encode())
        return lengths

    def _text_of(self, token: str) -> str:
        """WordPiece marks the pieces that have no space before them, and some BPE those that have one after."""
        if self._prefix:
            return token.removeprefix(self._prefix) if token.startswith(self._prefix) else f" {token}"
        return token.replace(self._suffix or SPACE_MARK, " ")


def _with_special_tokens_hidden(description: dict[str, Any]) -> dict[str, Any]:
    """Renames them. Many models also have them as ordinary pieces, which `</s>` in a text would otherwise match."""
    model, added = description["model"], description.get("added_tokens") or []
    names = {token["content"]: _HIDDEN + token["content"] for token in added if token["special"]}
    if isinstance(model["vocab"], dict):
        model["vocab"] = {names.get(piece, piece): index for piece, index in model["vocab"].items()}
    else:
        model["vocab"] = [[names.get(piece, piece), score] for piece, score in model["vocab"]]
    if model.get("merges"):
        merges = (merge.split(" ") if isinstance(merge, str) else merge for merge in model["merges"])
        model["merges"] = [merge for merge in merges if names.keys().isdisjoint([*merge, "".join(merge)])]
    if model.get("unk_token") in names:
        model["unk_token"] = names[model["unk_token"]]
    added = [token | {"content": names.get(token["content"], token["content"])} for token in added]
    return description | {"added_tokens": added, "post_processor": None}


FILE_NAMES = SentencePieceTokenizer.file_name, HuggingFaceTokenizer.file_name, ByteTokenizer.file_name


def from_content(content: bytes, name: str) -> Tokenizer:
    """The tokenizer in a file of any of the kinds. `name` is for messages."""
    text = content.removeprefix(codecs.BOM_UTF8)
    try:
        if not text.lstrip(b" \r\n\t").startswith(b"{"):
            return SentencePieceTokenizer(content)
        return ByteTokenizer(text) if json.loads(text).get("kind") == "bytes" else HuggingFaceTokenizer(text)
    except Exception as error:  # The two libraries raise many kinds.
        raise UserError(f"{name} is neither a SentencePiece .model nor a tokenizer.json ({error!r}).") from error


def load_from_folder(folder: storage.PathLike) -> Tokenizer | None:
    """The tokenizer that `prepare` left in a folder of shards, or None if there is none."""
    for name in FILE_NAMES:
        path = storage.as_path(folder) / name
        if path.exists():
            return from_content(path.read_bytes(), str(path))
    return None


def common_length(first: np.ndarray, second: np.ndarray) -> int:
    """How many ids two encodings start with in common. A prompt's last token may merge with what follows it."""
    shorter = min(len(first), len(second))
    return int(np.argmin(np.append(first[:shorter] == second[:shorter], False)))
