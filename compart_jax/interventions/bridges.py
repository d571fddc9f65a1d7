"""Early in a run, tells of made-up subjects in both languages, so that the model learns one way to look a name up."""

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.hooks import ConfigDict, Intervention, Key, Rows, Setting, Spec
from compart_jax.languages.bridging import Bridging

_DOCUMENTS_A_SUBJECT = 128


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    if not whole.lexicon.words:
        raise UserError("bridges.ratio tells of the words of the lexicon. Set lexicon.words.")


SPEC = Spec(
    {
        "ratio": Key(
            0.0,
            "The fraction of the corpus's sequences that tell of made-up subjects at first. 0 is off.",
            least=0,
            most=1,
            label="made-up bridges {}",
        ),
        "until": Key(0.6, "The fraction of the run over which that falls to 0.", above=0, most=1, label="until {}"),
        "subjects": Key(64, "How many are made up.", least=2, most=10_000, label="{} subjects"),
        "shuffled_words": Key(
            0.7, "The fraction of their documents with words out of order.", least=0, most=1, label="{} out of order"
        ),
    },
    switch="ratio",
    word="bridges{:g}",
    between_compartments=True,
    check=_check,
)


class Bridges(Intervention):
    def set_up_run(self) -> None:
        data, config = self.setting.data, self.config
        assert data.matched and data.tokenizer
        bridging = Bridging(data.matched.documents, [each.words for each in data.matched.matches])
        seed = draws.derive_seed(self.setting.config.data.seed, "bridges")
        told = bridging.documents(config.subjects, _DOCUMENTS_A_SUBJECT, config.shuffled_words, seed)
        self._documents = [[data.tokenizer.encode_documents([text]) for text in own] for own in told]
        if not told[0]:
            data.notes.append("no name is told of alike in both languages, so no bridges are made up.")

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config = self.setting.config
        ratio = self.config.ratio * (1 - step / (self.config.until * config.train.steps))
        if ratio <= 0 or not self._documents[0]:
            return rows
        tokens = rows.tokens_BxL.copy()
        indices, length = step * config.train.batch_size + numbers, config.model.context
        for row in np.flatnonzero(draws.uniform(config.data.seed, "bridge rows", indices) < ratio):
            own = self._documents[rows.compartments_BxL[row, 0]]
            # No document has under three tokens.
            places = indices[row] * length + np.arange(length // 3 + 1)
            picks = draws.integers(config.data.seed, "bridge documents", places, len(own))
            tokens[row] = np.concatenate([own[0][-1:], *(own[pick] for pick in picks)])[:length]
        return Rows(tokens, rows.compartments_BxL)


def intervention(setting: Setting, config: ConfigDict) -> Intervention | None:
    return Bridges(setting, config) if setting.data.matched else None
