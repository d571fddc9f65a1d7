"""In some rows, moves each word at random to one other compartment."""

import numpy as np

from compart_jax import draws
from compart_jax.hooks import Intervention, Rows, Setting
from compart_jax.text.tokenizers import Tokenizer


def word_starts(tokenizer: Tokenizer) -> np.ndarray:
    """[V]: whether an id's text begins with white space, or it has none."""
    # Decoded alone, a token could lose its leading space.
    before = tokenizer.encode("a")
    texts = (tokenizer.decode([*before, token])[1:2] for token in range(tokenizer.vocab_size))
    return np.array([not text.strip() for text in texts])


class CodeSwitching(Intervention):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        tokenizer = setting.data.tokenizer
        # Shards without a tokenizer have no words, so each token counts as one.
        self._starts_word = word_starts(tokenizer) if tokenizer else np.ones(setting.data.vocab_size, bool)

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        if not self.setting.mixes_at(step):
            return rows
        config, seed = self.setting.config, self.setting.config.data.seed
        indices_Bx1 = (step * config.train.batch_size + numbers)[:, None]
        words_BxL = indices_Bx1 * (config.model.context + 1) + np.cumsum(self._starts_word[rows.tokens_BxL], axis=1)
        switched = draws.uniform(seed, "switched words", words_BxL) < config.code_switching.probability
        switched &= draws.uniform(seed, "mixed rows", indices_Bx1) < config.code_switching.ratio
        gaps_Bx1 = 1 + draws.integers(seed, "other compartment", indices_Bx1, config.compartments - 1)
        compartments = (rows.compartments_BxL + switched * gaps_Bx1) % config.compartments
        return Rows(rows.tokens_BxL, compartments.astype(np.int32))


def intervention(setting: Setting) -> Intervention | None:
    if not setting.config.code_switching.ratio:
        return None
    # After word-wise translation a word has the same base ids in both languages, as it has in clones.
    if not setting.config.word_translation.dictionary:
        setting.data.require_one_source("code_switching.ratio")
    return CodeSwitching(setting)
