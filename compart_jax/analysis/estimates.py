"""How a measure is declared, and how its values in each seed become an estimate for a condition."""

import dataclasses
import enum
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from compart_jax import intervals
from compart_jax.analysis.results import Results
from compart_jax.analysis.runs import Condition, Run
from compart_jax.errors import ReportedError
from compart_jax.sweeps import sweep_folder

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = ("estimate", "low", "high", "seeds", "status", "note")
NO_INTERVAL = "one seed, so no interval"
_ROUNDING = 1e-3


class Status(enum.StrEnum):
    MEASURED = "measured"
    ONE_SEED = "one seed"
    SOME_SEEDS = "some seeds"  # It is the value in those seeds in which something happened, such as merging.
    TOO_NOISY = "too noisy"
    UNDEFINED = "undefined"
    NOT_MEASURED = "not measured"
    NOT_RUN = "not run"
    NO_BASELINE = "no baseline"
    NO_CONTROL = "no control"
    BASELINE = "baseline"


class Undefined(ReportedError):
    """Raised by a measure that has no value for a condition."""

    def __init__(self, why: str, status: Status = Status.UNDEFINED) -> None:
        super().__init__(why)
        self.estimate = Estimate(status=status, notes=(why,))


@dataclasses.dataclass(frozen=True)
class Estimate:
    """Where `estimate` is NaN, the status says what kind of gap it is, and the notes say why."""

    estimate: float = math.nan
    low: float = math.nan
    high: float = math.nan
    status: Status = Status.UNDEFINED
    notes: Sequence[str] = ()
    by_seed: Mapping[int, Any] = dataclasses.field(default_factory=dict)
    details: Sequence[str] = ()  # What a table prints under the value, such as what it was compared with.
    columns: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The same for a data frame.
    conditions: Sequence[Condition] = ()  # All whose runs it reads.
    method: intervals.Method = intervals.mean

    @property
    def interval(self) -> intervals.Interval:
        return self.estimate, self.low, self.high

    @property
    def seeds(self) -> int:
        return 0 if math.isnan(self.estimate) else len(self.by_seed)

    @property
    def lacks_interval(self) -> bool:
        return bool(self.seeds) and math.isnan(self.low)

    @property
    def remarks(self) -> list[str]:
        """The seeds that survive may be the lucky ones, so this also counts those that did not."""
        failed = sum(run.state == sweep_folder.FAILED for each in self.conditions for run in each.runs.values())
        return [*self.notes, *[f"{failed} failed run{'s' * (failed > 1)} left out"] * bool(failed)]

    def as_row(self) -> dict[str, Any]:
        note = "; ".join([*[NO_INTERVAL] * self.lacks_interval, *self.remarks])
        return dict(zip(COLUMNS, (*self.interval, self.seeds, str(self.status), note), strict=True))


class Comparison:
    """What a measure is given: a condition's finished runs, alone or paired by seed with those of others.

    Two runs with one seed start from the same weights and read the same text, so pairing removes much of the noise.
    """

    def __init__(self, results: Results, condition: Condition) -> None:
        self.results, self.condition = results, condition
        self.conditions = [condition]
        self.status = Status.MEASURED
        # A measure may fill these in. They are as in `Estimate`.
        self.notes: list[str] = []
        self.details: list[str] = []
        self.columns: dict[str, Any] = {}
        self.range = -math.inf, math.inf  # Narrows the measure's own.
        self.over_facts: tuple[float, float] | None = None  # The interval that stands in where there is one seed.

    def runs(self) -> dict[int, Run]:
        return {seed: run for seed, (run,) in self.beside().items()}

    def beside(self, *others: Condition) -> dict[int, tuple[Run, ...]]:
        """Its run and each other's, in the seeds that have finished in all."""
        self.conditions += others
        sides = [each.finished for each in (self.condition, *others)]
        if not (seeds := sorted(set(sides[0]).intersection(*sides))):
            raise Undefined("no seed has finished on both sides" if sides[0] else "no run has finished", Status.NOT_RUN)
        return {seed: tuple(side[seed] for side in sides) for seed in seeds}

    def baseline(self, chosen: Condition | None = None) -> Condition:
        if (base := chosen or self.results.baseline(self.condition)) is None:
            raise Undefined("no baseline was trained in the same way", Status.NO_BASELINE)
        if base is self.condition:
            self.status = Status.BASELINE
        else:
            self.columns["baseline"] = self.results.labels[base.name]
        return base

    def control(self) -> Condition:
        if (control := self.results.control(self.condition)) is None:
            raise Undefined("it has no control", Status.NO_CONTROL)
        self.columns["control"] = self.results.labels[control.name]
        return control


@dataclasses.dataclass(frozen=True)
class Derived:
    """A measure that is worked out from what runs have recorded. See docs/reports.md."""

    label: str
    # Of a `Comparison`. A seed's value may be None, where its run lacks it, or the reason why it has none.
    by_seed: Callable[..., Mapping[int, Any]]
    form: str = "{:z.3f}"
    _: dataclasses.KW_ONLY
    least: float = -math.inf
    most: float = math.inf
    interval: intervals.Method = intervals.mean
    any_data: bool = False  # It means the same on any corpus and tokenizer, as a share does and a loss does not.
    columns: Sequence[str] = ()  # Those that it fills in.
    beside: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Forms of those that a table shows too.
    table: str = "measures"  # The table in which it is a column, if any.
    order: int = 100  # Among the columns.
    axis: str = ""  # Unset is the label.
    caption: str = ""  # Of its figure.
    figure: "Callable[[Results], Figure | None] | None" = None  # Unset draws a point for each condition.

    def of(self, results: Results, condition: Condition) -> Estimate:
        compared = Comparison(results, condition)
        try:
            found = self._combined(compared)
        except Undefined as undefined:
            found = undefined.estimate
        if compared.status == Status.BASELINE:
            found = Estimate(status=Status.BASELINE, notes=("it is the baseline",), by_seed=found.by_seed)
        return dataclasses.replace(found, columns=compared.columns, conditions=list(dict.fromkeys(compared.conditions)))

    def frame(self, results: Results, without: Iterable[Status] = ()) -> pd.DataFrame:
        rows: list[Row] = [({}, each, self.of(results, each)) for each in results.conditions]
        return frame(results, [row for row in rows if row[2].status not in without], self.columns)

    def _combined(self, compared: Comparison) -> Estimate:
        by_seed = {seed: value for seed, value in self.by_seed(compared).items() if value is not None}
        if not by_seed:
            raise Undefined("not measured", Status.NOT_MEASURED)
        # Leaving out the seeds in which it is undefined could flatter the condition.
        if reasons := [reason for value in by_seed.values() if (reason := _why_undefined(value))]:
            share = f" in {reasons.count(reasons[0])} of {len(by_seed)} seeds"
            raise Undefined(reasons[0] + share * (len(by_seed) > 1))
        is_sequential = compared.condition.name in compared.results.sequential
        alpha = intervals.alpha_at_every_look(len(by_seed)) if is_sequential else intervals.ALPHA
        centre, low, high = map(float, self.interval(list(by_seed.values()), alpha))
        status, notes = compared.status, [note for note in dict.fromkeys(compared.notes) if note]
        if len(by_seed) == 1:
            status = Status.ONE_SEED if status == Status.MEASURED else status
            low, high = compared.over_facts or (math.nan, math.nan)
            notes = ["one seed, so the interval is over facts"] * bool(compared.over_facts) + notes
        least, most = max(self.least, compared.range[0]), min(self.most, compared.range[1])
        if not least - _ROUNDING <= centre <= most + _ROUNDING:
            raise Undefined(f"it is {centre:g}, outside its declared range")
        # The truth lies within the range, so an interval that is cut to it holds the truth as often as before.
        low, high = np.clip([low, high], min(least, centre), max(most, centre)).tolist()
        return Estimate(centre, low, high, status, notes, by_seed, compared.details, method=self.interval)


# What sets a row apart from the others of its condition, the condition, and its estimate.
Row = tuple[Mapping[str, Any], Condition, Estimate]


def frame(results: Results, rows: Iterable[Row], columns: Sequence[str] = ()) -> pd.DataFrame:
    return pd.DataFrame(
        [
            {"condition": each.name, "label": results.labels[each.name], **found.as_row(), **found.columns, **keys}
            for keys, each, found in rows
        ],
        columns=["condition", "label", *COLUMNS[:4], *columns, *COLUMNS[4:]],
    )


def _why_undefined(value: Any) -> str:
    return value if isinstance(value, str) else "" if np.isfinite(value).all() else "it is no finite number"
