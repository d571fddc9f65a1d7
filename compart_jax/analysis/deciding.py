"""Which seeds `sweep --until_decided` trains next, and how many its claims are likely to need."""

import itertools
import math
import statistics
from collections.abc import Collection, Iterator, Sequence

import scipy
from etils import epath

from compart_jax import intervals
from compart_jax.analysis import claims, reading
from compart_jax.analysis.estimates import Estimate, Status, Undefined
from compart_jax.analysis.runs import Condition
from compart_jax.io.screen import log
from compart_jax.sweeps import conditions, sweep_folder

FEWEST_SEEDS, MOST_SEEDS = 3, 1000
_POWER = 0.8
_EFFECTS = (8, 4, 2, 1)  # In standard deviations between seeds.
_HELPED_BY_SEEDS = (Status.MEASURED, Status.ONE_SEED, Status.TOO_NOISY)


def next_runs(
    folder: epath.Path,
    experiment: str,
    own: Collection[str],
    seeds: Sequence[int],
    tried: Collection[str],
    workers: int,
) -> list[tuple[int, list[str]]]:
    """Some of `seeds`, each with all of the sweep's `own` conditions that it is to have. `tried` names runs."""
    results = reading.load(folder, experiment)
    mine = [each for each in results.conditions if each.name in own]

    def untried(among: Collection[Condition]) -> Iterator[tuple[int, Condition]]:
        return ((seed, x) for seed in seeds for x in among if conditions.run_name(x.name, seed) not in tried)

    # What an earlier command planned comes first, since it may have been stopped or its inputs changed.
    wanted = {(seed, each) for seed, each in untried(mine) if seed in each.runs}
    for judged in () if wanted else claims.judged(results):
        if judged.verdict == claims.UNDECIDED and judged.found.status in _HELPED_BY_SEEDS:
            needed = {each for condition in judged.found.conditions for each in condition.lineage}
            left = list(dict.fromkeys(seed for seed, _ in untried(needed))) * all(x.name in own for x in needed)
            log.info(_progress(judged, needed, workers, stays_open=not left))
            # Each round starts its workers anew, so rounds grow with the seeds.
            wanted |= set(itertools.product(left[: max(1, judged.found.seeds // 4)], needed))
    return [
        (seed, [each.name for each in mine if seed in each.runs or (seed, each) in wanted])
        for seed in sorted({seed for seed, _ in wanted})
    ]


def forecast(folder: epath.Path, own: Collection[str], workers: int) -> str:
    """By the size of an effect. The minutes come from the folder's finished runs, if each condition has one."""
    planned = reading.load(folder).conditions if (folder / sweep_folder.PLANS).exists() else []
    known = [each for each in planned if each.name in own]
    minutes = _minutes(known, workers) if len(known) == len(own) else math.nan
    lines = ["A claim is decided 4 times in 5 where the truth is as far from its bound as:"]
    for effect in _EFFECTS:
        count = seeds_for(effect)
        lines.append(
            f"  {effect} times the standard deviation between seeds, by {count} seeds{_about(count * minutes)}"
        )
    return "\n".join(lines)


def seeds_for(effect: float) -> int:
    def misses(count: int) -> float:
        critical = scipy.special.stdtrit(count - 1, 1 - intervals.alpha_at_every_look(count) / 2)
        return scipy.special.nctdtr(count - 1, effect * math.sqrt(count), critical)

    return next(count for count in itertools.count(FEWEST_SEEDS) if misses(count) <= 1 - _POWER)


def _progress(judged: claims.Judged, needed: Collection[Condition], workers: int, stays_open: bool) -> str:
    values = list(judged.found.by_seed.values())
    text = f"{'Stays open' if stays_open else 'Open'}: {judged.claim.text} ({judged.label})."
    if len(values) < 2:
        return text
    count = len(values)
    while (count := count + max(1, count // 10)) <= MOST_SEEDS:
        alike = list(itertools.islice(itertools.cycle(values), count))
        try:
            expected = Estimate(*judged.found.method(alike, intervals.alpha_at_every_look(count)), Status.MEASURED)
        except Undefined:
            continue
        if claims.judge(expected, judged.claim.above, judged.claim.below) != claims.UNDECIDED:
            more = count - len(values)
            return (
                f"{text} It needs {more} more seeds like these {len(values)}{_about(more * _minutes(needed, workers))}."
            )
    return f"{text} It is too near its bound for {MOST_SEEDS} seeds like these."


def _minutes(among: Collection[Condition], workers: int) -> float:
    """Of one seed of each, without compiling and evaluating."""

    def seconds(condition: Condition) -> float:
        speeds = [speed for run in condition.finished.values() if (speed := run.summary.get("tokens_per_second"))]
        tokens = condition["train.steps"] * condition.described("tokens_per_step")
        return tokens / statistics.median(speeds) if speeds else math.nan

    return sum(map(seconds, among)) / 60 / max(1, workers)


def _about(minutes: float) -> str:
    return "" if math.isnan(minutes) else f", or about {math.ceil(minutes)} min of training"
