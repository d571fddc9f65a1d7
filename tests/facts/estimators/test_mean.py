import numpy as np
import pytest

from compart_jax import cleq
from compart_jax.cleq import Simulation, estimate, estimate_mean
from compart_jax.facts import summary


def both_ways(into_first, into_second):
    """Doses, and accuracies in two languages that have different true rates."""
    doses, first = Simulation(into_first).draw(0)
    second = Simulation(into_second).draw(1)[1].reshape(-1, 4, 4).swapaxes(1, 2).ravel()
    return doses, [first, second]


def answers_of(doses, accuracies):
    return [
        {"fact": str(fact), "doses": doses[fact].tolist(), "language": language, "accuracy": score}
        for language, own in zip("AB", accuracies, strict=True)
        for fact, score in enumerate(own)
    ]


@pytest.mark.parametrize(
    ("shape", "knee", "rate"), [("logarithmic", 300, 50), ("exponential", 300, 12.5), ("sigmoid", 100, 25)]
)
def test_the_interval_holds_the_truth(shape, knee, rate):
    (row,) = Simulation(rate, knee, shape).run(20, methods=["mean"])
    assert row["undefined"] == 0 and row["coverage"] >= 0.85 and row["margin"] < 8


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0, 5, 12.5, 25, 50, 100])
@pytest.mark.parametrize("curve", [(10, "logarithmic"), (60, "logarithmic"), (300, "exponential"), (100, "sigmoid")])
def test_the_interval_holds_the_truth_at_every_rate(curve, rate):
    (row,) = Simulation(rate, *curve).run(50, methods=["mean"])
    assert row["undefined"] < 0.5 and row["coverage"] >= 0.9


def test_it_is_the_mean_of_both_directions():
    found = estimate_mean(*both_ways(40, 10))
    assert [rate.estimate for rate in found.by_direction.values()] == pytest.approx([40, 10], abs=7)
    assert list(found.by_direction) == ["B->A", "A->B"] and found.rate.low < 25 < found.rate.high


def test_linear_is_the_mean_of_the_published_estimates():
    doses, accuracies = both_ways(40, 10)
    published = [estimate(doses, accuracies[own], own, resamples=200)[1 - own]["linear"].estimate for own in (0, 1)]
    assert estimate_mean(doses, accuracies).linear.estimate == pytest.approx(np.mean(published))


def test_doses_that_miss_the_rise_withhold_it_until_the_named_ones_are_taken():
    steep = {"rate": 50, "knee": 10, "shape": "sigmoid"}
    doses, accuracy = Simulation(**steep, doses=(0, 100, 300, 1000)).draw(0)
    found = estimate_mean(doses, [accuracy])
    assert "between doses of 0 and 100" in found.rate.note and not found.linear.note
    doses, accuracy = Simulation(**steep, doses=tuple(map(int, found.rate.note.split()[-1].split(",")))).draw(0)
    again = estimate_mean(doses, [accuracy]).rate
    assert again.low < 50 < again.high


def test_no_transfer_is_given_even_where_the_doses_miss_the_rise():
    doses, accuracy = Simulation(0, 10, "exponential", doses=(0, 100, 300, 1000)).draw(0)
    found = estimate_mean(doses, [accuracy]).rate
    assert found.low < 0 < found.high < 5


def test_facts_that_were_not_learnt_withhold_it():
    doses = Simulation().draw(0)[0]
    assert "try doses of 0,80,400,4000" in estimate_mean(doses, [np.full(len(doses), 0.25)]).rate.note


def test_each_pair_of_three_languages_has_its_own_rate():
    doses = np.repeat(np.stack(np.meshgrid(*[[0, 20, 100, 400]] * 3), -1).reshape(-1, 3), 4, axis=0)
    found = estimate_mean(doses, [0.25 + 0.2 * np.log1p(doses @ [1, 0.3, 0] / 30)]).by_direction
    assert [found["B->A"].estimate, found["C->A"].estimate] == pytest.approx([30, 0], abs=1.5)


def test_every_fact_may_have_doses_of_its_own():
    random = np.random.default_rng(0)
    doses = random.integers(200, size=(600, 2))
    found = estimate_mean(doses, [random.binomial(8, 0.95 - 0.7 * np.exp(-(doses @ [1, 0.3]) / 80)) / 8]).rate
    assert found.low < 30 < found.high < found.low + 30


def test_a_summary_without_it_gives_it_from_its_dose_groups():
    stored = summary.summarise(answers_of(*both_ways(40, 10)))
    for group in stored["facts"]:
        del group["accuracy_variance"]
    whole, again = stored.pop("cleq_mean"), summary.cleq_mean(stored)
    assert again["estimate"] == pytest.approx(whole["estimate"], abs=1) and again["low"] < whole["low"]


def test_it_fits_the_probability_where_the_published_estimator_fits_the_accuracy():
    coarse, fine = answers_of(*both_ways(0, 0)), answers_of(*both_ways(100, 100))
    answers = [own | {"probability": other["accuracy"]} for own, other in zip(coarse, fine, strict=True)]
    found = summary.summarise(answers)["cleq_mean"]
    assert [found["estimate"], found["linear"]["estimate"]] == pytest.approx([100, 0], abs=10)


def test_the_command_prints_it_first(tmp_path, capsys):
    doses, accuracy = Simulation(12.5).draw(0)
    table = tmp_path / "table.csv"
    np.savetxt(table, np.c_[doses, accuracy], "%g", ",", header="dose_A,dose_B,accuracy_A", comments="")
    cleq.main([f"--input={table}"])
    found = cleq.cleq_mean(table).rate
    assert capsys.readouterr().out.splitlines()[1].endswith(str(found)) and found.low < 12.5 < found.high
