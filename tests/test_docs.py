"""The docs' tables are what the stored records give."""

import pathlib
import runpy

import pytest

ROOT = pathlib.Path(__file__).parents[1]


@pytest.fixture(scope="module")
def writer():
    return runpy.run_path(str(ROOT / "results" / "write_docs.py"))


@pytest.mark.slow
def test_the_tables_follow_the_records(writer):
    filled = writer["filled"]
    pages = {path.name: path.read_text(encoding="utf-8") for path in (ROOT / "docs").glob("*.md")}
    assert "<!-- toy tour verdicts" in pages["results.md"]
    assert [name for name, page in pages.items() if filled(page) != page] == []


@pytest.mark.slow
def test_the_forecast_s_figures_follow_the_records():
    probe = runpy.run_path(str(ROOT / "experiments" / "probes" / "forecast_accuracy.py"))
    page = (ROOT / "docs" / "measure.md").read_text(encoding="utf-8")
    for table in (probe["by_run"](ROOT / "results" / "toy_facts"), probe["by_condition"](ROOT / "results" / "facts")):
        assert probe["agreement"](table) in page


@pytest.mark.slow
def test_the_records_give_every_figure(writer):
    for folder, experiment, name in writer["FIGURES"].values():
        assert writer["figure"](folder, experiment, name).axes[0].has_data(), name
