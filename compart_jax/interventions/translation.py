"""Turns some rows into one text in two compartments: `[marker] text in a [marker] text in b`."""

from typing import Any

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.hooks import MARKER, Intervention, Metric, Params, Rows, Setting
from compart_jax.metrics import scoring


def layout(length: int, mode: str, chunk: int) -> tuple[np.ndarray, np.ndarray]:
    """For each position of a translation row: which token of the text it shows (or `MARKER`), and whether in b."""
    count = length // 2 - 1
    if mode == "halves":
        return np.tile(np.r_[MARKER, :count], 2), np.repeat([False, True], count + 1)
    # `[marker] chunk in a, chunk in b, ...` keeps as many tokens of text as `halves`, and ends with a marker.
    shown, in_b = np.tile(np.arange(count), 2), np.repeat([False, True], count)
    order = np.argsort(shown // chunk, kind="stable")
    return np.r_[MARKER, shown[order], MARKER], np.r_[False, in_b[order], True]


def render(setting: Setting, text_BxL: np.ndarray, first_B: np.ndarray, second_B: np.ndarray) -> Rows:
    """Translation rows of the first half of each row of text, from compartment `first` to `second`."""
    settings = setting.config.translation
    shown_L, in_b_L = layout(text_BxL.shape[1], settings.mode, settings.chunk)
    tokens = np.where(shown_L == MARKER, MARKER, text_BxL[:, shown_L])
    return Rows(tokens.astype(np.int32), np.where(in_b_L, second_B[:, None], first_B[:, None]).astype(np.int32))


class Translation(Intervention):
    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config = self.setting.config
        if not self.setting.mixes_at(step):
            return rows
        indices = step * config.train.batch_size + numbers
        chosen = draws.uniform(config.data.seed, "translation rows", indices) < config.translation.ratio
        pairs = draws.distinct_pairs(config.data.seed, "translation pairs", indices, config.compartments)
        translated = render(self.setting, rows.tokens_BxL, *pairs)
        return Rows(*(np.where(chosen[:, None], new, old) for new, old in zip(translated, rows, strict=True)))


def intervention(setting: Setting) -> Intervention | None:
    config = setting.config
    if not config.translation.ratio:
        return None
    if config.model.context < 4 or config.model.context % 2:
        raise UserError(f"Translation rows need an even model.context of 4 or more, not {config.model.context}.")
    setting.data.require_one_source("translation.ratio")
    return Translation(setting)


class TranslationLoss(Metric):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        config = setting.config
        text = setting.data.sources[0].validation(config.eval.rows)
        first, second = draws.distinct_pairs(0, "validation pairs", np.arange(len(text)), config.compartments)
        self._rows = render(setting, text, first, second)
        translated = (self._rows.compartments_BxL == second[:, None]) & (self._rows.tokens_BxL != MARKER)
        self._counted = translated[:, 1:]
        self._score = scoring.Scorer(setting)

    def __call__(self, params: Params) -> dict[str, Any]:
        return {"translation_loss": float(self._score(params, self._rows)[self._counted].mean())}


def metric(setting: Setting) -> Metric | None:
    return TranslationLoss(setting) if setting.config.translation.ratio else None
