"""From a file's bytes to its lines: compression, encodings and line ends."""

import bz2
import codecs
import functools
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Iterator
from typing import IO, Any

from compart_jax.errors import UserError
from compart_jax.text.readers import reading
from compart_jax.text.readers.reading import Broken

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESSION_SUFFIXES = (".gz", ".gzip", ".dz", ".bz2", ".xz", ".zst", ".zstd")
READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)
_HEAD_BYTES = 2**18
_BLOCK_CHARACTERS = 2**16
# The UTF-32 marks come first, as the little-endian one begins with UTF-16's.
_ENCODING_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_LEGACY_ENCODINGS = ("cp1252", "mac_roman", "cp1251", "gb18030", "shift_jis")

# Undecodable bytes become lone surrogates, so that the reader can name their line. Python's own handler of this
# kind refuses bytes under 128, which UTF-16 needs.
_MARK_BYTES = "compart_jax.mark_bytes"


def _mark_bytes(error: Any) -> tuple[str, int]:
    return "".join(chr(0xDC00 + byte) for byte in error.object[error.start : error.end]), error.end


codecs.register_error(_MARK_BYTES, _mark_bytes)


def peek(file: IO[bytes], size: int) -> bytes:
    start = file.read(size)
    file.seek(0)
    return start


def decompressed(file: IO[bytes]) -> Any:
    """Goes by the content, since downloads are often renamed or already unpacked."""
    magic = peek(file, 10)
    if magic.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=file, mode="rb")
    if re.match(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", magic):
        return bz2.BZ2File(file)
    if magic.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMAFile(file)
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", magic):
        # Web dumps are often packed with a window beyond the decoder's default.
        return zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: 31})
    return file


class TextFile:
    """A decoded file in which every line ends in \\n, to be read once. `head` is its start."""

    def __init__(self, name: str, file: IO[bytes], encoding: str | None) -> None:
        self.name = name
        start = peek(file, _HEAD_BYTES)
        self.encoding = _encoding_of(name, start, encoding)
        self.head = self._decoded(io.BytesIO(start)).read()
        self.head_is_whole = len(start) < _HEAD_BYTES
        self._text = self._decoded(file)

    def _decoded(self, file: IO[bytes]) -> io.TextIOWrapper:
        return io.TextIOWrapper(file, self.encoding, errors=_MARK_BYTES)

    def read(self, characters: int) -> str:
        return self._text.read(characters)

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first."""
        number = 1
        for block in iter(functools.partial(self.read, _BLOCK_CHARACTERS), ""):
            if not block.endswith("\n"):
                room = max(reading.MAX_DOCUMENT_CHARACTERS - (len(block) - block.rfind("\n") - 1), 0)
                rest = self._text.readline(room + 1).removesuffix("\n")
                if len(rest) > room:
                    raise reading.too_long(self.where(number + block.count("\n")))
                block += rest + "\n"
            yield number, block
            number += block.count("\n")

    def lines(self) -> Iterator[tuple[int, str]]:
        """Numbered lines, without their ends."""
        for number, block in self.blocks():
            yield from enumerate(block[:-1].split("\n"), number)

    def where(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def undecodable(self, text: str, first_line: int) -> Broken | None:
        """What is wrong with `text`, if some of its bytes did not decode."""
        at = reading.find_surrogate(text)
        if at is None:
            return None
        around = text[max(at - 12, text.rfind("\n", 0, at) + 1) : at + 12].partition("\n")[0]
        choices = _readings(around) if self.encoding.startswith("utf-8") else []
        return Broken(
            self.where(first_line + text.count("\n", 0, at)),
            f"byte 0x{ord(text[at]) & 0xFF:02X} is not valid {self.encoding.removesuffix('-sig').upper()}",
            "Name the file's encoding" + (":\n" + "".join(choices) + "or another" if choices else " with --encoding"),
        )


def _readings(marked: str) -> list[str]:
    """How a stretch that is not UTF-8 reads in the usual other encodings."""
    raw = marked.encode(errors="surrogateescape")
    choices = []
    for encoding in _LEGACY_ENCODINGS:
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(raw)
        except UnicodeDecodeError:
            continue
        choices.append(f"  --encoding={encoding:<10} reads {text!r}\n")
    return choices


def _encoding_of(name: str, start: bytes, asked: str | None) -> str:
    if start.startswith(b"PK\x03\x04") or start[257:263] in (b"ustar\0", b"ustar "):
        raise UserError(f"{name} is an archive or an office document. Unpack it, or export it as text or CSV.")
    for mark, encoding in _ENCODING_BY_MARK.items():
        if start.startswith(mark):
            return encoding
    if asked is not None:
        encoding = codecs.lookup(asked).name
        return f"{encoding}-le" if encoding in ("utf-16", "utf-32") else encoding
    # UTF-16 without a mark has zeros in every other byte, wherever the text is Latin.
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 and min(even, odd) < max(even, odd) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    if even + odd > len(start) / 200 and reading.find_surrogate(start[:-3].decode(errors=_MARK_BYTES)[:-3]) is not None:
        raise UserError(
            f"{name} does not look like text. Leave it out, with a glob such as 'FOLDER/*.txt', or name its encoding: "
            "--encoding=utf-16-le, --encoding=utf-16-be or another."
        )
    if even + odd > len(start) / 8:
        raise UserError(f"{name} is full of zero bytes. Leave it out, or name its encoding, as in --encoding=utf-32.")
    return "utf-8"
