import pytest

from compart_jax.errors import UserError
from compart_jax.facts.estimators import Rate, estimate, table
from compart_jax.facts.estimators.simulation import Simulation

DOSES, ACCURACY = Simulation(facts=48).draw(0)


def read(tmp_path, dose=str, accuracy=lambda row, value: value, header="accuracy_A", last=""):
    lines = [f"{dose(a)};{dose(b)};{accuracy(row, ACCURACY[row])}\n" for row, (a, b) in enumerate(DOSES.tolist())]
    (tmp_path / "table.csv").write_text(f"dose_A;dose_B;{header}\n" + "".join(lines) + last)
    _, doses, accuracies = table.read(tmp_path / "table.csv")
    return doses.tolist(), accuracies["A"].tolist()


def with_comma(row, value):
    return str(value).replace(".", ",")


SAME = {
    "% in some rows": {"accuracy": lambda row, value: f"{100 * value:g}" + "%" * (row % 2)},
    "% and fractions": {"accuracy": lambda row, value: f"{value:.0%}" if row % 2 else value},
    "% in the header": {"accuracy": lambda row, value: 100 * value, "header": "Accuracy A (%)"},
    "three decimals": {"dose": lambda dose: f"{dose},000", "accuracy": with_comma},
    "thousands points": {"dose": lambda dose: f"{dose:,}".replace(",", "."), "accuracy": with_comma},
    "thousands spaces": {"dose": lambda dose: f"{dose:,}".replace(",", "\u202f"), "accuracy": with_comma},
    "thousands commas": {"dose": "{:,.2f}".format},
}


@pytest.mark.parametrize("form", SAME)
def test_numbers_as_spreadsheets_save_them(form, tmp_path):
    assert read(tmp_path, **SAME[form]) == (DOSES.tolist(), ACCURACY.tolist())


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ({"accuracy": lambda row, value: 75 if row == 5 else value}, "line 7: accuracy_a is '75', and other rows"),
        ({"accuracy": lambda row, value: 0.75 if row == 5 else 100 * value}, "line 7: accuracy_a is '0.75'"),
        ({"dose": "{:,}".format, "accuracy": with_comma}, "line 5: dose_b is .1,000.*thousands"),
        ({"last": "2,5;0;0\n2.5;0;0\n"}, "line 50.*another decimal mark"),
        ({"last": f"13440;13440;{ACCURACY.sum()}\n"}, "line 50: its doses are the sums"),
        ({"last": "13440;13440;\n280;280;0.5\n"}, "line 50: its doses are the sums"),
        ({"last": "280;280;0.5\n"}, "line 50: its doses are the means"),
        ({"header": "accuracy_A;doses_C", "accuracy": lambda row, value: f"{value};0"}, "It has: doses_c"),
    ],
)
def test_a_doubtful_row_is_named(form, message, tmp_path):
    with pytest.raises(UserError, match=message):
        read(tmp_path, **form)


def test_small_percentages_stay_percentages(tmp_path):
    _, accuracy = read(tmp_path, accuracy=lambda row, value: row / 2)
    assert accuracy[:4] == [0, 0.005, 0.01, 0.015]


def test_too_many_dose_groups_are_refused():
    doses = [[fact, fact**2 % 7] for fact in range(20_001)]
    with pytest.raises(UserError, match="20,001 combinations of doses.*20,000"):
        estimate(doses, [0.5] * len(doses))
    assert estimate(doses[:9], [0.5] * 9)[1]["linear"] == Rate(note="the native slope cannot be told from zero")
