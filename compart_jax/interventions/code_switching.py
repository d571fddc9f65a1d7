"""In some sequences, moves each word at random to one other compartment."""

import functools
import itertools

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.hooks import MARKER, ConfigDict, Intervention, Key, Rows, Setting, Spec
from compart_jax.text.tokenizers import Tokenizer


def _uses_dictionary(config: ConfigDict, whole: ConfigDict) -> bool:
    return bool(
        config.dictionary or whole.lexicon.words or (whole.data.pairs and not whole.word_translation.dictionary)
    )


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    if _uses_dictionary(config, whole):
        if whole.compartments != 2:
            raise UserError(f"code_switching.dictionary joins two languages, but compartments is {whole.compartments}.")
    elif not whole.vocab.offset:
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
        "dictionary": Key(
            "", "A file from compartment 1's real language to 0's. Empty takes the lexicon, or pairs.", file=True
        ),
        "reverse": Key(False, "Reads that file backwards."),
        "language": Key("", "Compartment 1's, such as `de`, to look up inflected words in that file."),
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
        return self.switch(rows, switched, indices_Bx1)

    def switch(self, rows: Rows, switched_BxL: np.ndarray, indices_Bx1: np.ndarray) -> Rows:
        config = self.setting.config
        gaps_Bx1 = 1 + draws.integers(config.data.seed, "other compartment", indices_Bx1, config.compartments - 1)
        compartments = (rows.compartments_BxL + switched_BxL * gaps_Bx1) % config.compartments
        return Rows(rows.tokens_BxL, compartments.astype(np.int32))


class ThroughDictionary(CodeSwitching):
    """Between two real languages. A word without a translation stays, and fresh text fills what shorter words leave."""

    def __init__(self, setting: Setting, config: ConfigDict, tokenizer: Tokenizer) -> None:
        super().__init__(setting, config)
        self._tokenizer = tokenizer
        self._translated = functools.lru_cache(2**17)(self._translate)
        file = "code_switching.dictionary", config.dictionary, config.language, config.reverse
        self._swaps = functools.cache(lambda: setting.data.word_swaps(*file))
        if config.dictionary:  # A file may be wrong, which must show before training.
            self._swaps()

    def switch(self, rows: Rows, switched_BxL: np.ndarray, indices_Bx1: np.ndarray) -> Rows:
        tokens, compartments = (each.copy() for each in rows)
        length, end = tokens.shape[1], self._tokenizer.end_of_document
        for row in np.flatnonzero(switched_BxL.any(axis=1) & (tokens[:, 0] != MARKER)):
            ids, own = tokens[row].tolist(), int(compartments[row, 0])
            # The words at both ends may be cut, and so stay.
            starts = np.flatnonzero(self._starts_word[tokens[row]]).tolist()
            for start, stop in reversed(list(itertools.pairwise(starts))):
                if switched_BxL[row, start] and (other := self._translated(tuple(ids[start:stop]), own)):
                    kept = sum(token in (end, self._tokenizer.start_of_document) for token in ids[start:stop])
                    ids[start + kept : stop] = [~token for token in other]
            if len(ids) < length:
                ids += [end, *self.setting.data.sources[own].rows("after switching", indices_Bx1[row])[0].tolist()]
            # The other language's ids are marked by their complement, which is negative.
            mixed = np.array(ids[:length])
            tokens[row], compartments[row] = np.where(mixed < 0, ~mixed, mixed), np.where(mixed < 0, 1 - own, own)
        return Rows(tokens, compartments)

    def _translate(self, ids: tuple[int, ...], language: int) -> list[int] | None:
        text = self._swaps().translate(self._tokenizer.decode(ids), language)
        return None if text is None else self._tokenizer.encode(text)


def intervention(setting: Setting, config: ConfigDict) -> Intervention | None:
    data, whole = setting.data, setting.config
    if whole.lexicon.words and data.tokenizer and not (data.matched or config.dictionary or data.pairs):
        return None  # The run has said that it is the plain one.
    if _uses_dictionary(config, whole):
        if data.tokenizer:
            return ThroughDictionary(setting, config, data.tokenizer)
        if data.end_of_document is None:  # Else noise stands in for the data.
            raise UserError("code_switching.dictionary needs words, and so a tokenizer. Use shards made by prepare.")
    # After word-wise translation a word has the same base ids in both languages, as it has in clones.
    elif not whole.word_translation.dictionary:
        data.require_one_source("code_switching.ratio", "code_switching.dictionary or data.pairs")
    return CodeSwitching(setting, config)
