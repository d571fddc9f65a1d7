"""How near is the forecast to the CLeq that the same runs measure?

python experiments/probes/forecast_accuracy.py --runs=results/toy_facts --conditions=results/facts --figure=forecast.png

It reads sweeps that were trained with --config.forecast.facts=128, and compares the last forecast with `cleq_mean`.
"""

import argparse

import pandas as pd
from matplotlib.figure import Figure

from compart_jax import analysis
from compart_jax.analysis.figures import style
from compart_jax.io import cli, storage


def by_run(workdir: storage.PathLike) -> pd.DataFrame:
    rows = [
        (each.name, run.summary.get("cleq_mean", {}).get("estimate"), run.evaluations[-1].get("forecast"))
        for each in analysis.load(workdir).conditions
        for run in each.finished.values()
    ]
    return pd.DataFrame(rows, columns=["condition", "measured", "forecast"]).dropna()


def by_condition(workdir: storage.PathLike) -> pd.DataFrame:
    return by_run(workdir).groupby("condition").mean().reset_index()


def agreement(table: pd.DataFrame) -> str:
    errors = table.forecast - table.measured
    return f"r = {table.forecast.corr(table.measured):.3f}, {errors.abs().mean():.1f} points off"


def figure(tables: dict[str, pd.DataFrame]) -> Figure:
    with style.applied():
        drawn, panels = style.canvas(len(tables), sharex=True, sharey=True)
        for axes, (name, table) in zip(panels, tables.items(), strict=True):
            axes.axline((0, 0), slope=1, color="#777777", linewidth=1)
            axes.plot(table.measured, table.forecast, "o", color=style.look(0)["color"], alpha=0.6)
            axes.set(title=f"{len(table)} {name}\n{agreement(table)}", xlabel="measured CLeq (%)")
        panels[0].set_ylabel("forecast (%)")
    return drawn


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", required=True, metavar="DIR", help="a sweep whose runs count one by one")
    parser.add_argument("--conditions", required=True, metavar="DIR", help="one whose seeds are averaged")
    parser.add_argument("--figure", metavar="FILE")
    flags = parser.parse_args()
    tables = {"runs": by_run(flags.runs), "conditions": by_condition(flags.conditions)}
    for name, table in tables.items():
        worst = table.reindex((table.forecast - table.measured).abs().nlargest(5).index)
        print(f"{len(table)} {name}: {agreement(table)}. The furthest:\n{worst.round(1).to_string(index=False)}")
    if flags.figure:
        figure(tables).savefig(flags.figure, dpi=150)


if __name__ == "__main__":
    cli.run(main)
