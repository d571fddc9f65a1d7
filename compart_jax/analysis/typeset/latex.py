"""Sets tables and figures in LaTeX. They need the packages array, booktabs and graphicx, and only TeX's own fonts."""

import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Sequence

from anyascii import anyascii
from pylatexenc import latexencode

from compart_jax.analysis.typeset.cells import Cell, PrintedTable

# What pdfLaTeX can set in any template. A test compiles each of these characters.
_SETTABLE = "(?![«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų\u03a2])[ -~\xa0-žΑ-Ωα-ω–—‘’“”†‡•…€←→∈∞−≈≠≤≥]"
_FOREIGN = re.compile(f"((?:(?!{_SETTABLE}).)+)")
_ENCODER = latexencode.UnicodeToLatexEncoder(
    conversion_rules=[
        # Left alone, these would be other glyphs or ligatures, start an argument of \\, or need bitmap fonts.
        latexencode.UnicodeToLatexConversionRule(
            latexencode.RULE_DICT,
            {ord(mark): f"{{{mark}}}" for mark in "[]*'-"}
            | {ord(mark): rf"\ensuremath{{\{name}}}" for mark, name in {"×": "times", "÷": "div", "·": "cdot"}.items()}
            | {ord("→"): r"\ensuremath{\rightarrow}", ord("|"): r"\ensuremath{|}", ord("-"): "-{}"}
            | {ord("$"): r"\ensuremath{\$}", ord("`"): r"\`{}", ord('"'): r"\texttt{\symbol{34}}"},
        ),
        "defaults",
    ],
    unknown_char_policy=anyascii,
    unknown_char_warning=False,
)
# The second argument is a transliteration. A document with fonts for the script defines the command as its first.
_NONLATIN = r"\providecommand{\nonlatin}[2]{#2}"
_LONGEST_LINE = 26  # A longer text wraps.
_MOST_LINES = 38  # A float has to fit on a page.


def escape(text: str) -> str:
    parts = _FOREIGN.split(" ".join(unicodedata.normalize("NFC", text).split()))
    return "".join(_foreign(part) if index % 2 else _ENCODER.unicode_to_latex(part) for index, part in enumerate(parts))


def transliterates(source: str) -> bool:
    return r"\nonlatin{" in source


def _foreign(text: str) -> str:
    printable = "".join(filter(str.isprintable, text))
    return rf"\nonlatin{{{printable}}}{{{_ENCODER.unicode_to_latex(anyascii(printable))}}}" if printable else ""


def render(table: PrintedTable, key: str = "") -> str:
    """One float, or several where one would be longer than a page. `key` is for `\\ref`."""
    parts: list[list[Sequence[Cell]]] = [[]]
    for row in table.rows:
        if parts[-1] and sum(map(_lines, [*parts[-1], row])) > _MOST_LINES:
            parts.append([])
        parts[-1].append(row)
    captions = [f"{escape(table.title)}. {escape(table.caption)}{_label('tab', key or table.name)}"]
    captions += [f"{escape(table.title)}, continued."] * (len(parts) - 1)
    floats = [
        _float(dataclasses.replace(table, rows=rows), caption) for rows, caption in zip(parts, captions, strict=True)
    ]
    return r"% Needs \usepackage{array,booktabs,graphicx}." + "\n" + "".join(floats)


def figure(file: str, caption: str, key: str, width: float) -> str:
    include = rf"\includegraphics[width={width:g}in,height=0.85\textheight,keepaspectratio]{{{file}}}"
    lines = [r"\begin{figure}[htp]", r"\centering", include, rf"\caption{{{escape(caption)}{_label('fig', key)}}}"]
    return "\n".join([*lines, r"\end{figure}", ""])


def section(title: str, text: str, contents: Iterable[str]) -> str:
    # LaTeX holds back only so many floats.
    listed = [each + ("\\clearpage\n" if index % 12 == 11 else "") for index, each in enumerate(contents)]
    return "\n".join([rf"\section*{{{escape(title)}}}", escape(text), "", *listed, r"\clearpage", ""])


def document(sections: Iterable[str], text_width: float) -> str:
    preamble = [
        r"\documentclass{article}",
        r"\usepackage{array,booktabs,flafter,graphicx}",
        rf"\usepackage[textwidth={text_width:g}in,textheight=9in]{{geometry}}",
        _NONLATIN,
    ]
    return "\n".join([*preamble, r"\begin{document}", *sections, r"\end{document}", ""])


def _float(table: PrintedTable, caption: str) -> str:
    headings, rows, footnotes = table.with_footnotes()
    columns = list(zip(*rows, strict=True))
    wraps = [
        index < table.text_columns and any(len(c.value) > _LONGEST_LINE for c in each)
        for index, each in enumerate(columns)
    ]
    kinds = [
        r">{\raggedright\arraybackslash}p{13em}" if wrapped else "l" if index < table.text_columns else "r"
        for index, wrapped in enumerate(wraps)
    ]
    # Without a gap, an interval would seem to belong to the next row.
    between_rows = "\n\\addlinespace[3pt]\n" if max(map(_lines, rows)) > 1 else "\n"
    lines = [
        r"\begin{table*}[htp]",
        _NONLATIN,
        r"\centering",
        rf"\caption{{{caption}}}",
        r"\small\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}{''.join(kinds)}@{{}}}}",
        r"\toprule",
        _row(map(_heading, headings)),
        r"\midrule",
        between_rows.join(_row(map(_cell, row)) for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    if footnotes:
        notes = [rf"\textsuperscript{{{letter}}}\,{escape(note).rstrip('.')}." for letter, note in footnotes.items()]
        lines += [r"\par\smallskip\footnotesize", *notes]
    return "\n".join([*lines, r"\end{table*}", ""])


def _lines(row: Sequence[Cell]) -> int:
    return max(2 if cell.interval else 1 + len(cell.value) // _LONGEST_LINE for cell in row)


def _label(kind: str, key: str) -> str:
    return rf"\label{{{kind}:{re.sub('[^A-Za-z0-9-]', '-', anyascii(key))}}}"


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading(cell: Cell) -> str:
    """On two lines where it is wider than the numbers under it."""
    words = cell.value.split()
    if len(cell.value) <= 14 or len(words) < 2:
        return _cell(cell)
    cut = min(range(1, len(words)), key=lambda i: max(len(" ".join(words[:i])), len(" ".join(words[i:]))))
    return _stacked("b", escape(" ".join(words[:cut])), _cell(Cell(" ".join(words[cut:]), notes=cell.notes)))


def _cell(cell: Cell) -> str:
    text = escape(cell.value) + (rf"\textsuperscript{{{','.join(cell.notes)}}}" if cell.notes else "")
    return _stacked("t", text, rf"\scriptsize {escape(cell.interval)}") if cell.interval else text


def _stacked(position: str, first: str, second: str) -> str:
    return rf"\begin{{tabular}}[{position}]{{@{{}}r@{{}}}}{first}\\{second}\end{{tabular}}"
