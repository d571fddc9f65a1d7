"""In some sequences, moves each word at random to one other compartment."""

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.hooks import ConfigDict, Intervention, Key, Rows, Setting, Spec
from compart_jax.text.tokenizers import Tokenizer


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    if not whole.vocab.offset:
        raise UserError("code_switching.ratio needs vocab.offset=true: without it the compartments have the same ids.")


SPEC = Spec(
    {
        "ratio": Key(
            0.0,
            "The fraction of sequences that mix the words of two compartments. 0 is off.",
            least=0,
            most=1,
            label="code-switching {}",
        ),
        "probability": Key(0.5, "That a word of such a sequence is switched.", least=0, most=1),
    },
    switch="ratio",
    word="switching{:g}",
    order=50,
    between_compartments=True,
    staged=True,
    check=_check,
)


def word_starts(tokenizer: Tokenizer) -> np.ndarray:
    """[V]: whether an id's text begins with white space, or it has none."""
    # Decoded alone, a token could lose its leading space.
    before = tokenizer.encode("a")
    texts = (tokenizer.decode([*before, token])[1:2] for token in range(tokenizer.vocab_size))
    return np.array([not text.strip() for text in texts])


class CodeSwitching(Intervention):
    def __init__(self, setting: Setting, config: ConfigDict) -> None:
        super().__init__(setting, config)
        tokenizer = setting.data.tokenizer
        # Shards without a tokenizer have no words, so each token counts as one.
        self._starts_word = word_starts(tokenizer) if tokenizer else np.ones(setting.data.vocab_size, bool)

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        if not self.setting.mixes_at(step):
            return rows
        config, seed = self.setting.config, self.setting.config.data.seed
        indices_Bx1 = (step * config.train.batch_size + numbers)[:, None]
        words_BxL = indices_Bx1 * (config.model.context + 1) + np.cumsum(self._starts_word[rows.tokens_BxL], axis=1)
        switched = draws.uniform(seed, "switched words", words_BxL) < self.config.probability
        switched &= draws.uniform(seed, "mixed rows", indices_Bx1) < self.config.ratio
        gaps_Bx1 = 1 + draws.integers(seed, "other compartment", indices_Bx1, config.compartments - 1)
        compartments = (rows.compartments_BxL + switched * gaps_Bx1) % config.compartments
        return Rows(rows.tokens_BxL, compartments.astype(np.int32))


def intervention(setting: Setting, config: ConfigDict) -> Intervention:
    # After word-wise translation a word has the same base ids in both languages, as it has in clones.
    if not setting.config.word_translation.dictionary:
        setting.data.require_one_source("code_switching.ratio")
    return CodeSwitching(setting, config)
