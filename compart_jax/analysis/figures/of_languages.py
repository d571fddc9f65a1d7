"""Figures of runs on several languages."""

import numpy as np
from matplotlib.figure import Figure

from compart_jax.analysis import languages
from compart_jax.analysis.figures import by_layer, over_training, style
from compart_jax.analysis.results import Results
from compart_jax.io.records import Record

_AXES = {"tokens": "tokens of this language", "flops": "training FLOPs"}
_BUDGETS = {"cost_equal_tokens": "at equal tokens of the language", "cost_equal_flops": "at equal FLOPs"}


def by_language(results: Results) -> Figure | None:
    found = [each for each in languages.in_runs(results) if each.condition.finished and each.condition["train.steps"]]
    names = list(dict.fromkeys(each.name for each in found))
    if len(names) < 2:
        return None
    looks = style.looks(results)
    figure, panels = style.canvas(len(_AXES) * len(names), columns=2)
    for axes, (name, unit) in zip(panels, ((name, unit) for name in names for unit in _AXES), strict=True):
        mixed = [each for each in found if each.name == name and not each.is_alone]
        alone = [each.alone for each in mixed if each.alone] + [c for c in found if c.name == name and c.is_alone]
        references = {each.condition: each for each in alone}
        for index, each in enumerate([*references.values(), *mixed]):
            label, look = languages.label_of(results, each), looks.get(each.condition)
            if each.is_alone:
                label, look = label if len(references) > 1 else "the language alone", style.reference_look(index)
            steps, values = over_training.common_steps(each.condition, each.metric())
            if steps.any():
                over_training.mean_line(axes, each.spent(steps, unit), values, style.text(label), look or {})
        axes.set(title=style.text(name), xscale="log", xlabel=_AXES[unit], ylabel=style.LOSS)
        # The differences that matter are late, and small beside the first fall of the loss.
        over_training.close_in(axes, from_share=1 / 16)
        style.log_ticks(axes.xaxis)
    style.legend(figure, panels)
    return figure


def language_cost(results: Results) -> Figure | None:
    table = languages.by_language(results)
    table = table[table.measure.isin(_BUDGETS)].dropna(subset="estimate")
    if table.language.nunique() < 2:
        return None
    names = list(dict.fromkeys(table.label))
    figure, panels = style.canvas_of_rows(names, table.language.nunique(), points=len(_BUDGETS), sharex=True)
    for axes, (language, own) in zip(panels, table.groupby("language", sort=False), strict=True):
        axes.axvline(0, color="black", linewidth=1)
        for index, (measure, budget) in enumerate(_BUDGETS.items()):
            part = own[own.measure == measure]
            style.points(
                axes, np.array([names.index(each) for each in part.label]) + 0.3 * index - 0.15, part, index, budget
            )
        axes.set(title=style.text(str(language)), xlabel="loss − loss alone (nats)")
    style.legend(figure, panels)
    return figure


def similarity_by_layer(results: Results) -> Figure | None:
    def by_seed(rows: list[Record]) -> Record:
        return {key: [row[key] for row in rows] for key in rows[0] if key.endswith("_by_layer")}

    trained, untrained, colours = {}, {}, {}
    for condition, look in style.looks(results).items():
        runs = [run for run in condition.finished.values() if "retrieval_by_layer" in run.evaluations[-1]]
        # Beside a language that is trained alone, the other one's states mean nothing.
        if runs and all(map(condition.share, condition.sources)):
            label = results.labels[condition.name]
            trained[label], colours[label] = by_seed([run.evaluations[-1] for run in runs]), look["color"]
            firsts = [run.evaluations[0] for run in runs]
            from_scratch = not (condition.after or condition["init.weights"])
            if from_scratch and all(row["step"] == 0 and "retrieval_by_layer" in row for row in firsts):
                untrained[label] = by_seed(firsts)
    return by_layer.draw(trained, untrained, colours) if trained else None
