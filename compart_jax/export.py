"""Write a run as a folder that Hugging Face's transformers opens with its stock classes.

  python -m compart_jax.export --workdir=runs/c8_infonce-laptop --output=exported --compartment=3

The folder holds one compartment's weights, its tokenizer, and a model card with the run's settings.
"""

import os
import sys
from collections.abc import Sequence

from etils import epath

from compart_jax.errors import UserError
from compart_jax.io import cli, hub, records, storage


def export(
    workdir: storage.PathLike,
    output: storage.PathLike,
    *,
    compartment: int = 0,
    step: int | None = None,
    overwrite: bool = False,
) -> epath.Path:
    """Exports the newest checkpoint, or that of `step`, and returns the folder."""
    # JAX takes seconds to import, which --help should not wait for.
    from compart_jax import trained
    from compart_jax.model import hf_folder, model_card

    if hub.locate(workdir):
        raise UserError(f"{workdir} is in Hugging Face's format already. Name a run folder.")
    folder, run = storage.as_path(output), records.split_checkpoint(workdir)[0]
    with storage.explained(folder):
        stored = records.read_config(run)
        _check_output(folder, overwrite)
        model = trained.load(workdir, step)
        model.check_compartment(compartment)
        files = hf_folder.model_files(
            model.decoder, model.params, model.vocab, compartment, model.context, model.start_id
        )
        tokenizer_files, lack = hf_folder.tokenizer_files(model.tokenizer, model.context)
        evaluation = next(
            (row for row in records.evaluations(records.read_metrics(run)) if row["step"] == model.step), {}
        )
        card = model_card.write(stored, model.step or 0, compartment, evaluation, lack)
        _write(folder, {model_card.FILE: card.encode()} | tokenizer_files | files, stale=hf_folder.TOKENIZER_FILES)
    if lack:
        print(f"warning: {lack}", file=sys.stderr)
    return folder


def _check_output(folder: epath.Path, overwrite: bool) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"--output={folder} is a file. Name a folder.")
    if not folder.exists() or not any(folder.iterdir()):
        return
    from compart_jax.model.pretrained import EXPORT_KEY

    if EXPORT_KEY not in (hub.ModelFiles(os.fspath(folder)).read_json(hub.CONFIG) or {}):
        raise UserError(f"{folder} holds files that are no finished export. Name a new or empty folder.")
    if not overwrite:
        raise UserError(f"{folder} holds an earlier export. Replace it with --overwrite, or name another folder.")


def _write(folder: epath.Path, files: dict[str, bytes], stale: Sequence[str]) -> None:
    """The config goes first and comes last, so that a folder left half written does not open."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in (hub.CONFIG, *stale):
        (folder / name).unlink(missing_ok=True)
    for name in sorted(files, key=lambda name: name == hub.CONFIG):
        storage.write_whole(folder / name, files[name])


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.parser("export", __doc__)
    parser.add_argument("--workdir", required=True, metavar="RUN", help="a run folder")
    parser.add_argument("--output", required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--compartment", type=int, default=0, metavar="N", help="whose ids to export (default 0)")
    parser.add_argument("--step", type=int, metavar="N", help="of a kept checkpoint (default: the newest)")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")
    flags = parser.parse_args(argv)
    folder = export(**vars(flags))
    count = records.read_config(records.split_checkpoint(flags.workdir)[0])["compartments"]
    print(f"Exported {flags.workdir} to {folder}.")
    if count > 1:
        print(
            f"It is compartment {flags.compartment} of 0 to {count - 1}; --compartment picks another. "
            "Its README.md says how its probabilities differ from the run's."
        )


if __name__ == "__main__":
    cli.run(main)
