"""What `measure` writes into its folder and on the screen."""

import io
import pathlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from etils import epath

from compart_jax.analysis.figures import by_layer, probes, style
from compart_jax.errors import UserError
from compart_jax.io import records, storage

FORMAT_VERSION = 1
MEASURES = "measures.json"
_FILES = (MEASURES, records.ANSWERS, "by_layer.png", "by_layer.pdf", "probes.png", "probes.pdf")
# What the terminal shows: a measure, and its control within the same model.
_SHOWN = {
    "retrieval": "retrieval_shuffled",
    "mutual_retrieval": "mutual_retrieval_shuffled",
    "cka": "cka_shuffled",
    "compartment_probe": "compartment_probe_control",
    "topic_probe_within": "topic_probe_within_control",
    "topic_probe_across": "topic_probe_across_control",
}


def default_folder(model: storage.PathLike, step: int | None, source: storage.PathLike) -> str:
    folder, named_step = records.split_checkpoint(model)
    step = named_step if step is None else step
    return f"measures/{folder.name}{'' if step is None else f'-step{step}'}-{pathlib.PurePath(source).name}"


def checked_folder(output: storage.PathLike) -> epath.Path:
    folder = storage.as_path(output)
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--output={output} is a file. Name a folder.")
    if not (folder / MEASURES).exists() and (found := [name for name in _FILES if (folder / name).exists()]):
        raise UserError(f"{folder} holds a {found[0]} that measure did not write. Name another --output.")
    if (folder / records.CONFIG).exists():
        raise UserError(f"{folder} is a run's or a model's folder. Name another --output, such as one inside it.")
    return folder


def write(folder: epath.Path, result: records.Record, answers: list[records.Record]) -> None:
    files = _figures(result) if result["pairs"] else {}
    files |= {records.ANSWERS: records.as_lines(answers)} if answers else {}
    with storage.explained(folder):
        folder.mkdir(parents=True, exist_ok=True)
        # What an earlier measurement left would pass for part of this one.
        for name in _FILES[1:]:
            (folder / name).unlink(missing_ok=True)
        storage.write_json(folder / MEASURES, result)
        for name, content in files.items():
            storage.write_whole(folder / name, content)


def _figures(result: records.Record) -> dict[str, bytes]:
    label = pathlib.PurePath(result["model"]).name.partition("@")[0]
    figures = {"by_layer": by_layer.draw({label: result}, {label: result["untrained"]})}
    if "compartment_probe_by_layer" in result:
        figures["probes"] = probes.draw(label, result, result["untrained"])
    files = {}
    with style.applied():
        for name, figure in figures.items():
            for kind in ("png", "pdf"):
                figure.savefig(content := io.BytesIO(), format=kind, dpi=150)
                files[f"{name}.{kind}"] = content.getvalue()
    return files


def lines(result: records.Record) -> Iterator[str]:
    def row(name: str, *cells: Any) -> str:
        return f"{name:<24}" + "".join(
            f"{cell:z12.3f}" if isinstance(cell, float) else f"{cell!s:>12}" for cell in cells
        )

    untrained = result["untrained"]
    if result["pairs"]:
        yield "\n" + row("at its highest", "layer", "model", "untrained", "shuffled")
    for name, control in _SHOWN.items():
        if values := result.get(key := f"{name}_by_layer"):
            at = int(np.argmax(values))
            yield row(name, at, values[at], untrained[key][at], result[f"{control}_by_layer"][at])
    if "facts" in result:
        yield "\n" + row("facts", "questions", "model", "untrained", "chance")
    for name, scores in result.get("facts", {}).items():
        control = untrained["facts"][name]
        if name == "rankc":
            yield row("RankC", "", scores["all"], control["all"], scores["chance"])
            continue
        if scores["accuracy"] is not None:
            yield row(
                f"accuracy in {name}", scores["questions"], scores["accuracy"], control["accuracy"], scores["chance"]
            )
        yield row(f"exact match in {name}", scores["questions"], scores["exact_match"], control["exact_match"])
