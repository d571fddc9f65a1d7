"""In some sequences, puts the words of each document in a random order, so that the model leans less on one."""

import numpy as np

from compart_jax import draws
from compart_jax.hooks import MARKER, ConfigDict, Intervention, Key, Rows, Setting, Spec
from compart_jax.interventions.code_switching import word_starts

SPEC = Spec(
    {
        "ratio": Key(
            0.0, "The fraction of sequences whose words are shuffled. 0 is off.", least=0, most=1, label="shuffling {}"
        )
    },
    switch="ratio",
    word="shuffling{:g}",
    staged=True,
)


class WordShuffling(Intervention):
    """A document keeps its last word, and capitalised words in a row stay together, as the parts of a name do."""

    def __init__(self, setting: Setting, config: ConfigDict) -> None:
        super().__init__(setting, config)
        data = setting.data
        self._starts_word = word_starts(data.tokenizer) if data.tokenizer else np.ones(data.vocab_size, bool)
        self._is_capital, self._is_border = np.zeros((2, data.vocab_size), bool)
        if tokenizer := data.tokenizer:
            self._is_capital[:] = [tokenizer.decode([token]).lstrip()[:1].isupper() for token in range(data.vocab_size)]
            self._is_border[[tokenizer.start_of_document, tokenizer.end_of_document]] = True

    def rows(self, rows: Rows, step: int, numbers: np.ndarray) -> Rows:
        config, tokens_BxL = self.setting.config, rows.tokens_BxL
        seed, indices_Bx1 = config.data.seed, (step * config.train.batch_size + numbers)[:, None]
        is_chosen_Bx1 = draws.uniform(seed, "shuffled rows", indices_Bx1) < self.config.ratio * self.setting.mixes_at(
            step
        )
        is_border, is_capital = self._is_border[tokens_BxL], self._is_capital[tokens_BxL]
        starts = self._starts_word[tokens_BxL] & ~(is_capital & _of_the_one_before(is_capital))
        words_BxL = np.cumsum(starts | is_border | _of_the_one_before(is_border), axis=1)
        # The number of the word that ends each position's document, or the sequence.
        ends = np.minimum.accumulate(np.where(is_border, words_BxL, words_BxL[:, -1:] + 1)[:, ::-1], axis=1)[:, ::-1]
        drawn = draws.uniform(seed, "shuffled words", indices_Bx1 * (config.model.context + 1) + words_BxL)
        order = np.lexsort((np.where(words_BxL >= ends - 1, words_BxL + 1, drawn), ends), axis=1)
        order = np.where(is_chosen_Bx1 & (tokens_BxL[:, :1] != MARKER), order, np.arange(tokens_BxL.shape[1]))
        return Rows(*(np.take_along_axis(each, order, axis=1) for each in rows))


def _of_the_one_before(flags_BxL: np.ndarray) -> np.ndarray:
    return np.pad(flags_BxL[:, :-1], ((0, 0), (1, 0)))


intervention = WordShuffling
