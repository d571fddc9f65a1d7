"""Where does a duplicated run lose: in telling its compartments apart, or in the drift between each token's copies?

python experiments/probes/drift.py sweeps/laptop/c8-duplicated-*

For each checkpoint it gives the validation loss, and the loss among the compartment's own ids. It repeats the latter
with a table's copies replaced by their mean, but for the offset that all tokens of a compartment have in common.
"""

import argparse

import jax
import numpy as np
import optax
import pandas as pd

from compart_jax import config, setting
from compart_jax.config.loading import flatten
from compart_jax.io import cli, records, storage
from compart_jax.model import Params
from compart_jax.training import checkpoint

_COUNTED_ROWS = 4096


def without_drift(table: np.ndarray, ids_CxV: np.ndarray, frequencies_V: np.ndarray) -> np.ndarray:
    mean_VxD = table[ids_CxV].mean(axis=0)
    offsets_Cx1xD = np.average(table[ids_CxV] - mean_VxD, axis=1, weights=frequencies_V, keepdims=True)
    merged = table.copy()
    merged[ids_CxV] = mean_VxD + offsets_Cx1xD
    return merged


def losses(workdir: storage.PathLike) -> pd.DataFrame:
    """A row for each checkpoint that was evaluated. It forms whole logits, which suits `laptop` scale."""
    folder = storage.as_path(workdir)
    keys = flatten(records.settings_of(records.read_config(folder)))
    built = setting.build(config.override(config.default(keys.pop("scale")), keys))
    vocab, decoder, source = built.vocab, built.decoder, built.data.sources[0]
    ids_CxV = np.asarray(vocab.encode(np.arange(vocab.base_size), np.arange(vocab.compartments)[:, None]))
    frequencies_V = np.bincount(source.rows("drift", np.arange(_COUNTED_ROWS)).ravel(), minlength=vocab.base_size)
    tokens_BxL = source.validation(built.config.eval.rows)

    @jax.jit
    def loss_in(params: Params, compartment: int, ids_V: jax.Array) -> jax.Array:
        hidden = decoder.apply(params, ids_V[tokens_BxL], compartment + np.zeros_like(tokens_BxL)).hidden
        logits = hidden[:, :-1] @ decoder.head(params)[ids_V].T
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens_BxL[:, 1:]).mean()

    def among_own_ids(params: Params) -> float:
        return float(np.mean([loss_in(params, *each) for each in enumerate(ids_CxV)]))

    rows, saved = [], checkpoint.steps(folder)
    for evaluation in records.evaluations(records.read_metrics(folder)):
        if (step := evaluation["step"]) in saved:
            params = checkpoint.read_weights(folder, step)[1]
            row = {"run": folder.name, "step": step, "loss": evaluation["val_loss"], "own ids": among_own_ids(params)}
            for name in decoder.tables:
                merged = without_drift(params[name], ids_CxV, frequencies_V)
                row[f"mean {name}"] = among_own_ids(params | {name: merged})
            rows.append(row)
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runs", nargs="+", metavar="RUN_FOLDER")
    table = pd.concat(map(losses, parser.parse_args().runs))
    print(table.to_string(index=False, float_format="{:.3f}".format))


if __name__ == "__main__":
    cli.run(main)
