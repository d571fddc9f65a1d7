"""The loss on the translated tokens of translation rows made from the validation text."""

from typing import Any

import numpy as np

from compart_jax import draws
from compart_jax.hooks import MARKER, Metric, Params, Setting
from compart_jax.interventions import translation
from compart_jax.metrics import scoring


class TranslationLoss(Metric):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        config = setting.config
        text = setting.data.sources[0].validation(config.eval.rows)
        first, second = draws.distinct_pairs(0, "validation pairs", np.arange(len(text)), config.compartments)
        self._rows = translation.render(setting, text, first, second)
        translated = (self._rows.compartments_BxL == second[:, None]) & (self._rows.tokens_BxL != MARKER)
        self._counted = translated[:, 1:]
        self._score = scoring.Scorer(setting)

    def __call__(self, params: Params) -> dict[str, Any]:
        return {"translation_loss": float(self._score(params, self._rows)[self._counted].mean())}


def metric(setting: Setting) -> Metric | None:
    return TranslationLoss(setting) if setting.config.translation.ratio else None
