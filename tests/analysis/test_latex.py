"""A report's LaTeX, compiled by the real pdflatex: Debian's texlive-latex-recommended, read with poppler-utils."""

import os
import re
import shutil
import subprocess

import pytest

from compart_jax.analysis.typeset import latex
from compart_jax.analysis.typeset.cells import Cell, PrintedTable
from compart_jax.report import report
from compart_jax.sweep import Claim, Style
from tests.analysis.made_up import STEPS, Sweep, described, falling

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (shutil.which("pdflatex") or os.environ.get("CI")), reason="needs pdflatex"),
]


def run(folder, *command):
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert ended.returncode == 0, ended.stdout[-2000:]
    return ended.stdout


def compiled(folder):
    log = run(folder, "pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "report.tex")
    assert "Float too large" not in log
    return log, " ".join(run(folder, "pdftotext", "-layout", "report.pdf", "-").split())


def test_a_report_compiles_with_users_labels_and_embedded_fonts(tmp_path):
    labels = {1: "base_line 100% & more", 2: "[λ×2] #1 {a} <b>", 4: r"*\input{x} ~^", 8: "Русский"}
    styles = [Style({"compartments": c}, label) for c, label in labels.items()]
    claims = [Claim("$5 is 50% & up_", "cost", {"compartments": 8}, above=0)]
    sweep = Sweep(tmp_path, "моё_study №1", **described(styles=styles, claims=claims, figures=["curves", "cost"]))
    for count in labels:
        sweep.add({"compartments": count}, [falling(STEPS, count), falling(STEPS, count**1.01)])
    report(tmp_path, paper=True, quiet=True)

    log, text = compiled(tmp_path)
    assert "Overfull" not in log
    # TeX's own fonts draw an underscore as a rule, which is no character in the PDF.
    for expected in (
        "line 100% & more 2 of 2",
        "#1 {a} <b> 2 of 2",
        r"*\input{x}",
        "Russkiy 2 of 2",
        "50% & up",
        "shows",
    ):
        assert expected.replace(" ", "") in text.replace(" ", "")
    assert "Русский" in text and "base_line 100% & more" in text  # In the figures.
    fonts = run(tmp_path, "pdffonts", "report.pdf").splitlines()[2:]
    assert all(font.split()[-5] == "yes" and "Type 3" not in font for font in fonts)
    for ending, points in (("1col", 234), ("2col", 486)):
        (path,) = tmp_path.glob(f"figures/*-curves-{ending}.pdf")
        assert re.search(rf"Page size: +{points} x", run(tmp_path, "pdfinfo", path))


def test_any_character_compiles_and_a_long_table_is_split(tmp_path):
    characters = "".join(map(chr, [*range(0x530), *range(0x2000, 0x2300), 0x4E2D, 0x1F600]))
    rows = [[Cell(characters[start : start + 20]), Cell("1", "0 to 2")] for start in range(0, len(characters), 20)]
    table = latex.render(PrintedTable("all", "Every character", "", ["Text", "Value"], rows))
    (tmp_path / "report.tex").write_text(latex.document([table], 6.75), encoding="utf-8")
    text = compiled(tmp_path)[1]
    assert text.count("0 to 2") == len(rows) and "Every character, continued" in text
