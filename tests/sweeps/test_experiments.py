"""The packaged experiments: trained and reported at smoke scale, and checked without data at the others."""

import runpy
import shutil
import types

import jax
import nbclient
import nbformat
import numpy as np
import pandas as pd
import pytest

from compart_jax import analysis, setting
from compart_jax.config import load
from compart_jax.config.catalog import Catalog
from compart_jax.data.compartments import stand_in
from compart_jax.io import files, records
from compart_jax.model import vocab
from compart_jax.report import report
from compart_jax.sweep import sweep
from compart_jax.sweeps import planning, points, presentation
from compart_jax.sweeps.experiment import load_experiment
from compart_jax.training import plugins
from compart_jax.training.input_pipeline import Batches
from compart_jax.training.step import Step
from tests import support

NAMES = (
    *("slowdown", "capacity", "duplication", "translation", "weight_decay"),
    *("contrastive", "sources", "multilingual", "token_sharing"),
)
FACT_NAMES = ("soft_mapping", "word_translation", "bio_qa", "interventions")
# At c = 1, in millions, to the digits that the paper gives.
PARAMETERS = {"8-32": 1.1, "8-64": 2.5, "8-128": 5.8, "8-256": 14.7, "8-512": 41.9, "24-1792": 984}


def planned(name, scale):
    experiment = load_experiment(f"{name}:{scale}", scale)
    return experiment, planning.conditions_of(points.expand(experiment, {}, {}, ()), dry_run=True)


def unmatched(experiment, found):
    """What its quotes and claims speak of, and no condition is."""
    wheres = [each.where for each in (*experiment.paper, *experiment.claims)]
    wheres += [claim.minus for claim in experiment.claims if claim.minus]
    described = [(each.settings, [grid.name for grid in each.grids], each.catalog) for each in found]
    return [where for where in wheres if not any(presentation.matches(where, *each) for each in described)]


@pytest.fixture(scope="module")
def reported(swept, shared):
    for name in NAMES:
        swept(name)
    report(shared, quiet=True)
    return pd.read_csv(shared / "results.csv")


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.slow
def test_it_runs_through_sweep_and_report(name, swept, reported, shared):
    assert set(swept(name).state) == {"finished"}, swept(name).failure.tolist()
    table = reported[reported.experiment == f"{name}:smoke"]
    assert sorted(table.condition) == sorted(swept(name).condition) and table.label.is_unique
    for run, loss in zip(swept(name).run, table.set_index("condition").loss[swept(name).condition], strict=True):
        summary = records.read_summary(shared / run)
        # Beside another source, the loss is compartment 0's.
        has_sources = len(set(records.read_config(shared / run)["data"]["sources"])) > 1
        assert loss == pytest.approx(summary["val_loss_by_compartment"][0] if has_sources else summary["val_loss"])
    # Each condition is a baseline or has a cost against one.
    assert (table.cost.notna() | table.label.isin(table.cost_baseline)).all()
    assert (shared / "figures" / f"{name}-smoke-curves.pdf").exists()
    assert f'id="{name}-smoke"' in (shared / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_experiments_share_their_runs(swept, reported, shared):
    runs = [run for name in NAMES for run in swept(name).run]
    assert {path.parent.name for path in shared.glob("*/summary.json")} == set(runs)
    assert runs.count(swept("slowdown").run[0]) == len(NAMES) - 1


@pytest.mark.slow
def test_post_hoc_starts_from_the_trained_baseline(swept, shared):
    runs = swept("duplication").set_index("grid").run
    curves = analysis.load(shared, "duplication").curves.groupby("run").loss
    assert curves.first()[runs.continued] == pytest.approx(curves.last()[runs.baseline], abs=1e-5)
    # Each id now has seven copies that are as likely.
    assert curves.first()[runs.post_hoc] == pytest.approx(curves.last()[runs.baseline] + np.log(8), abs=0.01)


def test_a_language_in_place_of_noise_gets_no_quote_on_noise():
    (quote,) = (each for each in load_experiment("sources", "laptop").paper if "noise" in each.setting)
    seconds = "uniform", "unigram", "def"
    found = [
        presentation.matches(quote.where, {"data.sources": ["abc", second]}, ["noise"], Catalog()) for second in seconds
    ]
    assert found == [True, True, False]


@pytest.mark.slow
def test_the_drift_probe_keeps_each_compartments_offset_and_nothing_else(swept, shared):
    probe = runpy.run_path(str(files.bundled("experiments") / "probes" / "drift.py"))
    random, ids = np.random.default_rng(0), np.arange(12).reshape(3, 4)
    without = random.normal(size=(3, 1, 2)) + random.normal(size=(1, 4, 2))
    drift = np.array([1, -1, 0])[:, None, None] * np.array([1, -3, 0, 0])[:, None] * np.ones(2)
    merged = probe["without_drift"]((without + drift).reshape(12, 2), ids, np.array([3, 1, 5, 5]))
    assert merged == pytest.approx(without.reshape(12, 2))

    runs = swept("duplication").set_index("grid").run
    alone, copied = (probe["losses"](shared / run).iloc[-1] for run in (runs.baseline, runs.post_hoc))
    # One compartment has nothing to merge, and no other id but the marker.
    assert alone[["own ids", "mean embedding", "mean head"]].tolist() == pytest.approx([alone.loss] * 3, abs=0.01)
    # Ten steps after copying, a compartment is still a guess among eight.
    assert copied.loss - copied["own ids"] == pytest.approx(np.log(8), abs=0.1)


@pytest.mark.parametrize("scale", ["toy", "laptop", "colab", "paper"])
@pytest.mark.parametrize("name", NAMES)
def test_every_point_is_a_valid_run_with_the_papers_parameter_count(name, scale, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    experiment, found = planned(name, scale)
    assert len(found) >= 3 and {each.resolved.scale for each in found} == {scale}
    assert scale != "paper" or not unmatched(experiment, found)
    for config in (each.resolved for each in found if scale == "paper"):
        count, width, size = config.compartments, config.model.width, config.data.vocab_size
        blocks = count if config.vocab.offset else 1
        parameters = support.decoder_of(config, blocks).parameter_count()
        if name == "multilingual":
            weights = 2 * (blocks * 151_936 + 1) * width + config.model.layers * 12 * width**2
            assert parameters == pytest.approx(weights, rel=1e-3)
        else:
            millions = (parameters - (count - 1) * (2 * size + 1) * width) / 1e6
            assert millions == pytest.approx(PARAMETERS[config.model.size], abs=0.06, rel=5e-4)
            assert (size, config.train.batch_size, config.model.context) == (16_384, 2048, 64)


@pytest.mark.parametrize("name", ["contrastive", "capacity"])
@pytest.mark.slow
def test_the_largest_paper_steps_trace(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    last = points.expand(load_experiment(f"{name}:paper", "paper"), {}, {}, ())[-1]
    built = setting.build(last.config, open_data=stand_in)
    interventions = plugins.interventions(built)
    batch = Batches(built, interventions).at(0, np.arange(2048))
    state, scalars = Step(built, interventions).lower(batch).out_info
    assert state.params["head"].shape[0] >= 131_073 and scalars["train_loss"].shape == ()
    assert {leaf.dtype.name for leaf in jax.tree.leaves(state.params)} == {"float32"}


@pytest.mark.slow
def test_the_notebook_continues_a_sweep_and_plots_it(swept, shared, tmp_path, monkeypatch):
    baseline, finished = swept("slowdown").run
    workdir = tmp_path / "compart_jax_results" / "smoke"
    shutil.copytree(shared / finished, workdir / finished)
    notebook = nbformat.read(files.bundled("experiments") / "colab.ipynb", as_version=4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += "\nSCALE, SEEDS = 'smoke', 1"
    for name, value in {"JAX_NUM_CPU_DEVICES": 1, "IPYTHONDIR": tmp_path, "JUPYTER_RUNTIME_DIR": tmp_path}.items():
        monkeypatch.setenv(name, str(value))

    nbclient.NotebookClient(notebook, startup_timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert f"{finished} has finished" in "".join(output.get("text", "") for output in outputs)
    assert records.read_summary(workdir / baseline)["val_loss"] == records.read_summary(shared / baseline)["val_loss"]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 4
    assert "image/png" in outputs[-1].data and (workdir / "report.html").exists()


@pytest.mark.slow
def test_the_experiments_on_facts_run_through_sweep_and_report(tmp_path):
    """At one byte a token, so that no corpus has to be rewritten at length."""
    corpus = support.write_text_corpus(tmp_path) | {"eval.first": 20, "checkpoint.every": 20}
    for name in FACT_NAMES:
        runs = sweep(f"{name}:smoke", tmp_path / "sweep", overrides=corpus, quiet=True)
        assert set(runs.state) == {"finished"}, runs.failure.tolist()
    simulated = sweep("cleq_simulation:smoke", tmp_path / "sweep", quiet=True)
    page = report(tmp_path / "sweep", quiet=True).read_text(encoding="utf-8")

    table = pd.read_csv(tmp_path / "sweep" / "results.csv").set_index("experiment")
    assert table.loc["interventions:smoke"].cost.notna().sum() == 3
    assert table.loc["bio_qa:smoke"].extraction.notna().all()
    assert table.loc["word_translation:smoke"].cleq_seeds.notna().all() and "Gaber et al." in page
    assert pd.read_csv(tmp_path / "sweep" / "cleq_simulation-smoke.csv")["mean"].tolist() == pytest.approx(
        simulated["mean"].tolist()
    )
    drawn = {path.stem for path in (tmp_path / "sweep" / "figures").glob("*.pdf")}
    assert {"soft_mapping-smoke-dose_response", "cleq_simulation-smoke", "bio_qa-smoke-extraction"} <= drawn
    # Twenty steps teach no fact, so CLeq is withheld.
    assert table.loc["soft_mapping:smoke"].cleq_mean.isna().all() and "does not clearly rise" in page


@pytest.mark.parametrize("name", ["tour", "authors_code", "optimisation", "bio_qa"])
def test_every_claim_at_toy_scale_speaks_of_a_condition(name):
    assert not unmatched(*planned(name, "toy"))


@pytest.mark.parametrize("scale", ["colab", "paper"])
@pytest.mark.parametrize("name", FACT_NAMES)
def test_every_point_on_facts_is_a_valid_run(name, scale, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not unmatched(*planned(name, scale))


def test_the_probe_of_embeddings_scores_free_ids_by_the_true_map():
    probe = runpy.run_path(str(files.bundled("experiments") / "probes" / "map_from_embeddings.py"))
    ids = vocab.build(load("c8_induced:smoke").vocab, 2, 16)
    joint = np.asarray(ids.encode(np.arange(16), np.arange(2)[:, None]))
    tied_to, table = np.arange(32), np.zeros((32, 8))
    tied_to[joint[1, :10]] = joint[0, :10]
    # The copies agree but for an offset, and for two ids that have changed places.
    table[joint] = np.random.default_rng(0).normal(size=(16, 8)) + np.array([0, 5])[:, None, None]
    table[joint[1, [14, 15]]] = table[joint[1, [15, 14]]]
    model = types.SimpleNamespace(vocab=ids, params={"head": table}, decoder=types.SimpleNamespace(tables=["head"]))
    assert list(probe["counts"](model, tied_to.reshape(2, 16))) == [{"free ids": 6, "paired": 6, "right": 4}]
