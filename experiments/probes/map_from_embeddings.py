"""Could a run's own embeddings tie the ids that its induced map left free?

python experiments/probes/map_from_embeddings.py runs/c8_induced-laptop

It pairs a free id with one of the compartment that it would be tied to, where each is the other's nearest by the rows
of both tables, and scores the pairs by the true map. The untrained model is the control.
"""

import argparse
import json
from collections.abc import Iterator

import numpy as np
import pandas as pd

from compart_jax import trained
from compart_jax.interventions import induced
from compart_jax.io import cli, storage


def directions(model: trained.Model, ids_N: np.ndarray) -> np.ndarray:
    """Centered, since the rows of one compartment have an offset in common."""
    tables = [np.asarray(model.params[name])[ids_N] for name in model.decoder.tables]
    centered = [table - table.mean(0) for table in tables]
    return np.concatenate([table / np.linalg.norm(table, axis=1, keepdims=True) for table in centered], axis=1)


def counts(model: trained.Model, tied_to_CxV: np.ndarray) -> Iterator[dict[str, int]]:
    size = model.vocab.base_size
    joint_CxV = np.arange(tied_to_CxV.size).reshape(-1, size)
    base_of = np.argsort(np.asarray(model.vocab.encode(np.arange(size), joint_CxV[:, :1] // size))).ravel()
    for tied_to_V, joint_V in zip(tied_to_CxV, joint_CxV, strict=True):
        is_free_V = tied_to_V == joint_V
        if is_free_V.all() or is_free_V.sum() < 2:
            continue
        free, taken = joint_V[is_free_V], tied_to_V[~is_free_V]
        candidates = np.setdiff1d(joint_CxV[taken[0] // size], taken)
        similarity = directions(model, free) @ directions(model, candidates).T
        nearest = similarity.argmax(1)
        is_mutual = similarity.argmax(0)[nearest] == np.arange(len(free))
        is_right = base_of[free] == base_of[candidates[nearest]]
        yield {"free ids": len(free), "paired": is_mutual.sum(), "right": (is_mutual & is_right).sum()}


def scores(workdir: storage.PathLike) -> pd.DataFrame:
    folder, last = storage.as_path(workdir), trained.load(workdir)
    tied_to_CxV = np.array(json.loads((folder / induced.MAP_FILE).read_text())["tied_to"])
    models = [last.untrained(), *(trained.load(folder, step) for step in trained.steps(folder))]
    return pd.DataFrame(
        {"run": folder.name, "step": model.step, **pd.DataFrame(counts(model, tied_to_CxV)).sum()} for model in models
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN_FOLDER")
    print(pd.concat(map(scores, parser.parse_args().runs)).to_string(index=False))


if __name__ == "__main__":
    cli.run(main)
