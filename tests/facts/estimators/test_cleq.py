import dataclasses
import json
import math

import numpy as np
import pytest

from compart_jax import cleq
from compart_jax.cleq import Simulation, difference, estimate
from compart_jax.errors import UserError

DOSES = Simulation(facts=160).draw(0)[0]


def test_the_linear_estimator_is_the_ratio_of_least_squares_slopes():
    doses, accuracy = Simulation().draw(0)
    _, native, other = np.linalg.lstsq(np.column_stack([np.ones(len(doses)), doses]), accuracy)[0]
    found = estimate(doses, accuracy, resamples=100)[1]["linear"]
    assert found.estimate == pytest.approx(100 * other / native) and found.low < found.estimate < found.high
    assert estimate(doses[:, ::-1], accuracy, native=1, resamples=100)[0]["linear"] == found


@pytest.mark.parametrize(
    ("rate", "knee", "published"), [(0, 60, 0.3), (12.5, 60, 28.7), (5, 10, 22.8), (12.5, 300, 19.2)]
)
def test_the_linear_estimator_has_the_published_bias_and_the_curve_has_none(rate, knee, published):
    linear, curve = Simulation(rate, knee).run(runs=20)
    assert linear["mean"] == pytest.approx(published, abs=1.5)
    assert curve["mean"] == pytest.approx(rate, abs=1.5) and curve["coverage"] >= 0.8


@pytest.mark.parametrize("rates", [(0.3, 0.0), (1.0, -0.02)])
def test_three_languages_without_noise(rates):
    doses = np.repeat(np.stack(np.meshgrid(*[[0, 20, 100, 400]] * 3), -1).reshape(-1, 3), 4, axis=0)
    n = doses @ [1, *rates]
    found = estimate(doses, np.minimum(0.25 + 0.3 * np.sign(n) * np.log1p(abs(n) / 30), 0.95), resamples=20)
    assert [found[other]["curve"].estimate for other in (1, 2)] == pytest.approx(100 * np.array(rates), abs=0.1)


def test_noise_and_a_flat_line_are_undefined():
    for accuracy in (np.random.default_rng(1).binomial(4, 0.25, len(DOSES)) / 4, np.full(len(DOSES), 0.25)):
        for rate in estimate(DOSES, accuracy, resamples=200)[1].values():
            assert math.isnan(rate.estimate) and "native slope" in str(rate) and rate.as_json()["estimate"] is None


def test_doses_that_decide_no_rate_are_undefined():
    assert "do not vary apart" in estimate(DOSES[:, [0, 0]], DOSES[:, 0] / 1000)[1]["linear"].note
    two = np.minimum(DOSES, 20)
    assert [bool(rate.note) for rate in estimate(two, two @ [0.02, 0.01], resamples=20)[1].values()] == [False, True]


def test_a_saturated_curve_gives_a_wide_interval():
    """Any dose in either language teaches the fact, which many rates would explain."""
    doses = Simulation().draw(0)[0]
    for top in (1.0, 0.95):
        accuracy = np.random.default_rng(0).binomial(4, np.where(doses.any(axis=1), top, 0.25)) / 4
        found = estimate(doses, accuracy, resamples=200)[1]["curve"]
        assert found.high > 2 * found.low


def test_pairing_cancels_the_noise_that_two_conditions_share():
    doses, accuracy = Simulation(rate=0).draw(0)
    better = accuracy + 0.1 * doses[:, 1] / 1000
    alone, paired = (each[1]["linear"] for each in (estimate(doses, better), difference(doses, better, accuracy)))
    assert paired.low > 0 and paired.high - paired.low < (alone.high - alone.low) / 3


def test_the_facts_needed_give_the_margin():
    simulation = Simulation(facts=512)
    facts = simulation.facts_needed(5, runs=10)
    assert dataclasses.replace(simulation, facts=facts).run(10, seed=50)[1]["margin"] == pytest.approx(4.5, abs=1.5)


def test_a_table_as_people_save_it(tmp_path, capsys):
    doses, accuracy = Simulation(facts=160).draw(0)
    rows = [(*pair, score) for pair, score in zip(doses.tolist(), accuracy.tolist(), strict=True)]
    files = {
        "plain.csv": "dose_en,dose_ar,accuracy\n" + "".join(f"{a},{b},{p}\n" for a, b, p in rows),
        "total.csv": "name,dose_en,dose_ar,accuracy\n"
        + "".join(f"x,{a},{b},{p}\n" for a, b, p in rows)
        + "Total,9000,9000,70\n",
        "german.csv": "My study\r\n\r\nDose EN;Dose AR;Accuracy EN\r\n"
        + "".join(f"{a};{b};{p}\r\n".replace(".", ",") for a, b, p in rows),
        "percent.tsv": "dose_en\tdose_ar\taccuracy_en\n" + "".join(f"{a:,}\t{b:,}\t{p:.0%}\n" for a, b, p in rows),
        "lines.jsonl": "\n".join(json.dumps({"dose_en": a, "dose_ar": b, "accuracy": p}) for a, b, p in rows),
    }
    expected = {"AR->EN": estimate(doses, accuracy)[1]}
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-16" if name.endswith("tsv") else "utf-8-sig", newline="")
        assert cleq.cleq(tmp_path / name) == expected, name
    cleq.main([f"--input={tmp_path / 'plain.csv'}"])
    assert str(expected["AR->EN"]["curve"]) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no column 'dose_NAME'"),
        ("dose_a,dose_b\n1,2\n", "needs columns"),
        ("dose_a,dose_b,accuracy\n1,2,0.5\n1,2,\n", "line 3: accuracy"),
        ("dose_a,dose_b,accuracy\n1,-2,0.5\n", "line 2: dose_b"),
        ("dose_a;dose_b;accuracy\n1.000;2;0,5\n", "thousands"),
    ],
)
def test_a_bad_table_is_refused(text, message, tmp_path):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        cleq.cleq(tmp_path / "table.csv")
