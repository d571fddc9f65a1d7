"""Write report.html, results.csv and figures/ for every experiment in a sweep's folder, finished or not.

python -m compart_jax.report --workdir=sweeps/laptop
"""

import io
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from compart_jax.errors import UserError
from compart_jax.io import cli, storage

if TYPE_CHECKING:
    import pandas as pd
    from etils import epath
    from matplotlib.figure import Figure

    from compart_jax.analysis import Results

__all__ = ["report"]

FORMAT_VERSION = 1
PAGE, RESULTS, RUNS, FIGURES = "report.html", "results.csv", "runs.csv", "figures"
_DOTS_PER_INCH = 200


def report(workdir: storage.PathLike, *, quiet: bool = False) -> "epath.Path":
    """Returns the path of the page."""
    # pandas and Matplotlib take seconds to import, which --help should not wait for.
    import pandas as pd

    from compart_jax import analysis
    from compart_jax.analysis import page

    folder, results = storage.as_path(workdir), analysis.load(workdir)
    sections: list[page.Section] = []
    tables = []
    with storage.explained(workdir):
        try:
            (folder / FIGURES).mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(f"{folder / FIGURES} cannot be made: {error.strerror}. Report on a copy.") from None
        for experiment in results.experiments:
            parts = results.select(experiment).by_data()
            for part in parts:
                data = f"-{part.conditions[0].text[0]}" if len(parts) > 1 else ""
                anchor = _unused(experiment + data, [section.anchor for section in sections])
                sections.append(page.Section(anchor, part, _draw(part, folder / FIGURES, anchor), len(parts) > 1))
                tables.append(analysis.summary(part))
                tables[-1].insert(0, "experiment", experiment)
                if not quiet:
                    finished = (part.runs.state == "finished").sum()
                    print(f"{experiment}: {finished} of {len(part.runs)} runs have finished", flush=True)
        simulated = []
        for each in results.simulations:
            anchor, table = _unused(each["experiment"], []), pd.DataFrame(each["rows"]).drop(columns="key")
            simulated.append(page.Simulated(anchor, each, _draw_simulation(table, folder / FIGURES / anchor)))
            _write_table(folder / f"{anchor}.csv", table)
        _write_table(folder / RESULTS, pd.concat(tables) if tables else pd.DataFrame())
        _write_table(folder / RUNS, results.runs)
        html = page.render(folder.name, results, sections, simulated)
        storage.write_whole(folder / PAGE, html.encode(errors="replace"))
    if not quiet:
        print(os.path.join(workdir, PAGE))
    return folder / PAGE


def _unused(name: str, taken: Sequence[str]) -> str:
    """A name that is safe for a file and a link."""
    name = re.sub(r"[^\w-]+", "-", name)[-100:]
    return name if name not in taken else f"{name}-{len(taken)}"


def _draw(results: "Results", folder: "epath.Path", prefix: str) -> dict[str, bytes]:
    from compart_jax import analysis
    from compart_jax.sweeps import design

    # A later release may have planned a figure that this one lacks.
    planned = results.designs[results.experiments[0]].figures
    names = [name for name in planned if name in (*design.FIGURES, *results.measures)]
    names += [name for name in results.measures if name not in (*design.FIGURES, *names)]
    figures = ((name, analysis.figure(results, name)) for name in names)
    return {name: _save(figure, folder / _unused(f"{prefix}-{name}", [])) for name, figure in figures if figure}


def _draw_simulation(table: "pd.DataFrame", stem: "epath.Path") -> bytes:
    import matplotlib

    from compart_jax.analysis.figures import of_facts, style

    with matplotlib.rc_context(style.SETTINGS):
        return _save(of_facts.simulation(table), stem)


def _save(figure: "Figure", stem: "epath.Path") -> bytes:
    """Writes a PNG and a PDF, and returns the PNG."""
    import matplotlib

    from compart_jax.analysis.figures import style

    png, pdf = io.BytesIO(), io.BytesIO()
    with matplotlib.rc_context(style.SETTINGS):
        figure.savefig(png, format="png", dpi=_DOTS_PER_INCH)
        figure.set_layout_engine("none")  # The PDF keeps the layout, which is half of the work.
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    storage.write_whole(f"{stem}.png", png.getvalue())
    storage.write_whole(f"{stem}.pdf", pdf.getvalue())
    return png.getvalue()


def _write_table(path: "epath.Path", table: "pd.DataFrame") -> None:
    def as_text(cell: Any) -> Any:
        # A spreadsheet would run a cell that starts like a formula.
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    text = table.map(as_text).assign(format_version=FORMAT_VERSION).to_csv(index=False, lineterminator="\r\n")
    storage.write_whole(path, text.encode(errors="replace"))


def main(argv: Sequence[str] | None = None) -> None:
    parser = cli.parser("report", __doc__)
    parser.add_argument("--workdir", required=True, metavar="DIR", help="a sweep's folder, or any folder of runs")
    report(parser.parse_args(argv).workdir)


if __name__ == "__main__":
    cli.run(main)
