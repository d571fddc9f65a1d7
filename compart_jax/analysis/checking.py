"""Refuses an experiment whose report could not be made, before anything is trained."""

from collections.abc import Mapping
from typing import Any

from etils import epy

from compart_jax import intervals
from compart_jax.config.catalog import Catalog
from compart_jax.errors import UserError, suggest
from compart_jax.io import package_cache
from compart_jax.sweeps.experiment import Experiment
from compart_jax.sweeps.presentation import SELECTORS, UNITS, Plot

with epy.lazy_imports():  # They bring pandas and Matplotlib, so what they declare is remembered.
    from compart_jax.analysis import figures, measures


def check(experiment: Experiment, catalog: Catalog) -> None:
    """Plug-ins add keys and measures, so it takes the runs' catalog."""
    keys = {*catalog.keys, "model.size"}
    wheres = [style.where for style in experiment.styles]
    wheres += [where for claim in experiment.claims for where in (claim.where, claim.minus or {})]
    named = [(key, SELECTORS) for where in wheres for key in where]
    named += [(each.against, UNITS) for each in experiment.figures or () if isinstance(each, Plot)]
    for key, others in named:
        if key not in (known := {*keys, *others}):
            raise UserError(f"The experiment names '{key}', which is no config key. {suggest(key, known)}")

    is_mean = package_cache.remembered("measures", lambda: _are_means(measures.packaged()))
    is_mean |= _are_means(measures.of_plugins(map(str, experiment.plugins))) if experiment.plugins else {}
    known = {*is_mean, *catalog.measures}
    for name in (quote.measure for quote in experiment.paper if quote.measure not in known):
        raise UserError(f"There is no measure '{name}'. {suggest(name, known)}")
    for name in (each for each in experiment.figures or () if isinstance(each, str)):
        if name not in (drawn := known | package_cache.remembered("figures", lambda: set(figures.drawings()))):
            cure = f"For any other logged number, write Plot('{name}')."
            raise UserError(f"There is no figure '{name}'. {suggest(name, drawn)} {cure}")
    for claim in (each for each in experiment.claims if each.minus is not None):
        if not is_mean.get(claim.measure, True):
            raise UserError(f"In the claim '{claim.text}', '{claim.measure}' takes no minus. Compare costs instead.")


def _are_means(derived: Mapping[str, Any]) -> dict[str, bool]:
    return {name: each.interval is intervals.mean for name, each in derived.items()}
