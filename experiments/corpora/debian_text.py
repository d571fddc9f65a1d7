"""Extracts translated paragraphs from unpacked Debian packages, as two line-aligned files. See docs/languages.md.

python experiments/corpora/debian_text.py libreoffice en-US de --root=unpacked --output=text/help
python experiments/corpora/debian_text.py handbook en-US ar-MA --root=unpacked --output=text/handbook
"""

import argparse
import html.parser
import pathlib
import re
import sys

FOLDERS = {"libreoffice": "usr/share/libreoffice/help", "handbook": "usr/share/doc/debian-handbook/html"}
_MIN_WORDS = 3
_WORD = re.compile(r"[^\W\d_]{2,}")


class Paragraphs(html.parser.HTMLParser):
    """A page's paragraphs: by their `id` in LibreOffice's help, and by their number in the handbook."""

    def __init__(self, page: pathlib.Path) -> None:
        super().__init__()
        self._pieces: dict[str, list[str]] = {}
        self._open: list[tuple[str, list[str] | None]] = []
        self.feed(page.read_text(encoding="utf-8"))
        self.texts = {name: " ".join("".join(pieces).split()) for name, pieces in self._pieces.items()}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        named = dict(attrs)
        name = str(len(self._pieces)) if named.get("class") == "para" else named.get("id") or ""
        if re.fullmatch(r"p|h\d|div", tag):
            is_new = re.match(r"\d|par_id|hd_id", name) and name not in self._pieces
            self._open.append((tag, self._pieces.setdefault(name, []) if is_new else None))
        elif tag == "span" and self._open:
            # The help holds a wording for each operating system, and hides all but one.
            is_hidden = "hidden" in named and not name.startswith("default")
            self._open.append((tag, None if is_hidden else self._open[-1][1]))
        elif tag == "br":
            self.handle_data(" ")

    def handle_endtag(self, tag: str) -> None:
        if self._open and self._open[-1][0] == tag:
            self._open.pop()

    def handle_data(self, data: str) -> None:
        if self._open and (pieces := self._open[-1][1]) is not None:
            pieces.append(data)


def pairs(first: pathlib.Path, second: pathlib.Path) -> dict[tuple[str, str], int]:
    """Each distinct translated pair, with the number of the first page that holds it."""
    found: dict[tuple[str, str], int] = {}
    for number, page in enumerate(sorted(first.rglob("*.html"))):
        if (other := second / page.relative_to(first)).exists():
            texts, translations = Paragraphs(page).texts, Paragraphs(other).texts
            # Numbers pair paragraphs only where the two pages have as many.
            if "0" not in texts or texts.keys() == translations.keys():
                for pair in ((text, translations[name]) for name, text in texts.items() if name in translations):
                    found.setdefault(pair, number)
    return {pair: number for pair, number in found.items() if is_translated(*pair)}


def is_translated(text: str, translation: str) -> bool:
    """Both packages keep the English wherever nobody has translated it."""
    words, others = _WORD.findall(text), _WORD.findall(translation)
    return len(words) >= _MIN_WORDS and 2 * sum(word not in words for word in others) > len(others)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("package", choices=FOLDERS)
    parser.add_argument("languages", nargs=2, help="as the package names its folders")
    parser.add_argument("--root", type=pathlib.Path, default="/", help="where dpkg -x unpacked the packages")
    parser.add_argument("--output", required=True, help="writes OUTPUT.LANGUAGE.txt for both")
    parser.add_argument("--apart", action="store_true", help="gives each page to one language, so no line is a pair")
    flags = parser.parse_args()
    folders = [flags.root / FOLDERS[flags.package] / language for language in flags.languages]
    if missing := [folder for folder in folders if not folder.is_dir()]:
        parser.error(f"There is no folder {missing[0]}. Unpack its package there with dpkg -x.")
    pages = pairs(*folders)
    for side, language in enumerate(flags.languages):
        found = [pair for pair, page in pages.items() if not flags.apart or page % 2 != side]
        path = pathlib.Path(f"{flags.output}.{language}.txt")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{pair[side]}\n" for pair in found), encoding="utf-8")
        print(f"{path}: {len(found):,} paragraphs", file=sys.stderr)


if __name__ == "__main__":
    main()
