"""The options that a SentencePiece model was trained with, which its processor does not tell, and changes to it.

They are read by their field numbers in sentencepiece_model.proto. SentencePiece's generated module would name them,
but it refuses any protobuf older than the one it was generated with, such as Colab's.
"""

from typing import Any

from google.protobuf import empty_pb2, unknown_fields, wrappers_pb2

_PIECES, _TRAINER_SPEC, _NORMALIZER_SPEC = 1, 2, 3
_BPE = 2
_USER_DEFINED, _UNUSED = 4, 5


class Options:
    def __init__(self, model: bytes) -> None:
        trainer, normalizer = _spec(model, _TRAINER_SPEC), _spec(model, _NORMALIZER_SPEC)
        self.is_bpe = trainer.get(3) == _BPE
        self.treat_whitespace_as_suffix = bool(trainer.get(24, False))
        self.byte_fallback = bool(trainer.get(35, False))
        self.character_map: bytes = normalizer.get(2, b"")  # The compiled rules by which it normalizes text, if any.
        self.add_dummy_prefix = bool(normalizer.get(3, True))
        self.remove_extra_whitespaces = bool(normalizer.get(4, True))


def _fields(message: bytes) -> list[tuple[int, Any]]:
    fields = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(message))
    return [(field.field_number, field.data) for field in fields]


def _spec(model: bytes, spec: int) -> dict[int, Any]:
    return dict(_fields(b"".join(data for number, data in _fields(model) if number == spec)))


def user_defined(model: bytes) -> list[int]:
    """The ids of the pieces that are cut out of a text before any merge."""
    pieces = (dict(_fields(data)) for number, data in _fields(model) if number == _PIECES)
    return [index for index, piece in enumerate(pieces) if piece.get(3) == _USER_DEFINED]


def without_dummy_prefix(model: bytes) -> bytes:
    """Appends `normalizer_spec {add_dummy_prefix: false}`: of a field that is given twice, the last value counts."""
    return model + b"\x1a\x02\x18\x00"


def with_pieces(model: bytes, pieces: list[str], count: int) -> bytes:
    """Appends `pieces {piece, type}` for each, and then unused ones up to `count`. Both fields have the number 1."""
    entries = [(piece, _USER_DEFINED) for piece in pieces]
    entries += [(f"<unused {index} of {len(model)}>", _UNUSED) for index in range(count - len(pieces))]
    for piece, kind in entries:
        entry = wrappers_pb2.StringValue(value=piece).SerializeToString() + bytes([0x18, kind])
        model += wrappers_pb2.BytesValue(value=entry).SerializeToString()
    return model
