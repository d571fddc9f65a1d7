"""Turns some sequences into one text in two compartments: `[marker] text in a [marker] text in b`."""

from typing import Any

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.hooks import MARKER, ConfigDict, Intervention, Key, Measure, Metric, Params, Rows, Setting, Spec
from compart_jax.metrics import scoring


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    if whole.model.context < 4 or whole.model.context % 2:
        raise UserError(f"Translation sequences need an even model.context of 4 or more, not {whole.model.context}.")


def _describe(config: ConfigDict, whole: ConfigDict) -> dict[str, float]:
    # A translation shows half a sequence of text twice, behind two markers.
    steps, mixed_steps, context = whole.train.steps, whole.stages.mixed_steps, whole.model.context
    mixed_share = mixed_steps / steps if steps and mixed_steps is not None else 1
    return {"repeated_text": mixed_share * config.ratio * (context / 2 + 1) / context}


SPEC = Spec(
    {
        "ratio": Key(
            0.0,
            "The fraction of sequences that show one text in two compartments. 0 is off.",
            least=0,
            most=1,
            label="translation {}",
            axis="translation ratio",
        ),
        "mode": Key(
            "halves",
            "`halves`: the text, then its translation. `interleaved`: chunk by chunk.",
            choices=("halves", "interleaved"),
        ),
        "chunk": Key(4, "Tokens in a chunk, when interleaved.", least=1, only_with={"mode": "interleaved"}),
    },
    switch="ratio",
    word="translation{:g}",
    order=10,
    between_compartments=True,
    staged=True,
    measures={
        "translation_loss": Measure(
            "Translation loss", axis="translation loss (nats)", caption="Loss on the translated half of a sequence."
        )
    },
    check=_check,
    describe=_describe,
)


def layout(length: int, mode: str, chunk: int) -> tuple[np.ndarray, np.ndarray]:
    """For each position of a translation: which token of the text it shows (or `MARKER`), and whether in b."""
    count = length // 2 - 1
    if mode == "halves":
        return np.tile(np.r_[MARKER, :count], 2), np.repeat([False, True], count + 1)
    # `[marker] chunk in a, chunk in b, ...` keeps as many tokens of text as `halves`, and ends with a marker.
    shown, in_b = np.tile(np.arange(count), 2), np.repeat([False, True], count)
    order = np.argsort(shown // chunk, kind="stable")
    return np.r_[MARKER, shown[order], MARKER], np.r_[False, in_b[order], True]


def render(config: ConfigDict, text_BxL: np.ndarray, first_B: np.ndarray, second_B: np.ndarray) -> Rows:
    """The first half of each sequence of text, translated from compartment `first` to `second`."""
    shown_L, in_b_L = layout(text_BxL.shape[1], config.mode, config.chunk)
    tokens = np.where(shown_L == MARKER, MARKER, text_BxL[:, shown_L])
    return Rows(tokens.astype(np.int32), np.where(in_b_L, second_B[:, None], first_B[:, None]).astype(np.int32))


class Translation(Intervention):
    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config = self.setting.config
        if not self.setting.mixes_at(step):
            return rows
        indices = step * config.train.batch_size + numbers
        chosen = draws.uniform(config.data.seed, "translation rows", indices) < self.config.ratio
        pairs = draws.distinct_pairs(config.data.seed, "translation pairs", indices, config.compartments)
        translated = render(self.config, rows.tokens_BxL, *pairs)
        return Rows(*(np.where(chosen[:, None], new, old) for new, old in zip(translated, rows, strict=True)))


class TranslationLoss(Metric):
    def __init__(self, setting: Setting, config: ConfigDict) -> None:
        super().__init__(setting, config)
        text = setting.data.sources[0].validation(setting.config.eval.rows)
        first, second = draws.distinct_pairs(0, "validation pairs", np.arange(len(text)), setting.vocab.compartments)
        self._rows = render(config, text, first, second)
        translated = (self._rows.compartments_BxL == second[:, None]) & (self._rows.tokens_BxL != MARKER)
        self._counted = translated[:, 1:]
        self._score = scoring.Scorer(setting)

    def __call__(self, params: Params) -> dict[str, Any]:
        return {"translation_loss": float(self._score(params, self._rows)[self._counted].mean())}


def intervention(setting: Setting, config: ConfigDict) -> Intervention:
    setting.data.require_one_source("translation.ratio")
    return Translation(setting, config)


def metric(setting: Setting, config: ConfigDict) -> Metric | None:
    return TranslationLoss(setting, config) if config.ratio else None
