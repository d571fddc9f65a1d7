"""How much narrower would `cleq_mean` be with other scores than the accuracy among four options?

python experiments/probes/cleq_noise.py sweeps/text/c2-soft0.5-*

It asks each run's questions again with every answer that any of them has. A row gives a score's mean `cleq_mean` and
the mean half-width of a run's interval, in points.
"""

import argparse
import collections

import numpy as np
import pandas as pd
import scipy

from compart_jax import trained
from compart_jax.facts import summary
from compart_jax.facts.estimators import mean
from compart_jax.facts.study import language_name
from compart_jax.io import cli, records, storage


def scores(log_likelihoods: np.ndarray, among: str) -> dict[str, float]:
    """The right option comes first."""
    return {
        f"accuracy among {among}": float(log_likelihoods.argmax() == 0),
        f"probability among {among}": float(scipy.special.softmax(log_likelihoods)[0]),
    }


def rescored(workdir: storage.PathLike) -> list[dict]:
    model, answers = trained.load(workdir), records.read_answers(storage.as_path(workdir))
    options = collections.defaultdict(set)
    for answer in answers:
        options[answer["language"]] |= set(answer["completions"])
    compartments = {language_name(index): index % model.compartments for index in range(len(options))}
    found = []
    for answer in answers:
        right = answer["completions"][0]
        texts = [answer["prompt"] + each for each in (right, *sorted(options[answer["language"]] - {right}))]
        losses = model.score_batch(list(map(model.document, texts)), compartments[answer["language"]])
        of_all = scores(-np.array([each.sum() for each in losses]), "all")
        own = scores(np.array(answer["log_likelihoods"]), "four") | of_all
        found.append(answer | {"scores": own} | own)
    return found


def rates(answers: list[dict]) -> pd.DataFrame:
    rows = []
    for score in answers[0]["scores"]:
        (doses, first), (_, second) = (summary.by_fact(answers, language, score) for language in "AB")
        rate = mean.estimate_mean(doses, [first, second]).rate
        rows.append({"score": score, "cleq_mean": rate.estimate, "half-width": (rate.high - rate.low) / 2})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", help="folders of finished runs with fictive facts in two languages")
    table = pd.concat(rates(rescored(run)) for run in parser.parse_args().runs)
    print(table.groupby("score", sort=False).mean().round(1).to_string())


if __name__ == "__main__":
    cli.run(main)
