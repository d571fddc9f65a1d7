"""The words of two compartments that match, found from all their training text, and a token for each: docs/cure.md."""

import collections
import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from compart_jax import draws
from compart_jax.data import rewritten
from compart_jax.data.presenting import Language
from compart_jax.errors import UserError
from compart_jax.facts.study import Study
from compart_jax.io import storage
from compart_jax.languages import dictionaries, lexicon
from compart_jax.languages.splitting import bare, count_words
from compart_jax.text.tokenizers import Tokenizer

# Raise it when the same text would give other matches, so that no cache is stale.
_METHOD_VERSION = 1
_MOST_STATEMENTS = 2**18
# Fewer sure matches between different words may be chance.
_FEWEST_MATCHES = 30
_SHUFFLED_AMONG = 64

Counts = collections.Counter[str]


class Match(NamedTuple):
    words: tuple[str, str]  # By compartment, as its text most often spells it.
    confidence: float


@dataclasses.dataclass(frozen=True)
class MatchedWords:
    matches: list[Match]  # The most frequent first.
    documents: list[list[str]]  # By compartment, the text that they were found in.

    def tokenizer(self, original: Tokenizer, most_matches: int) -> Tokenizer:
        """It has one size whatever was matched, so that all seeds have one model."""
        return original.with_words([word for each in self.matches for word in each.words], 2 * most_matches)


def find(config: ConfigDict, languages: Mapping[int, Language], study: Study | None) -> MatchedWords | None:
    """None where the two texts cannot be matched."""
    if set(languages) != {0, 1} or not languages[0].corpus.tokenizer:
        raise UserError("lexicon.words needs the words of two compartments. Use shards made by prepare, at c = 2.")
    documents = [_training_text(languages[index], study, index, config.lexicon.tokens) for index in (0, 1)]
    written = list(map(count_words, documents))
    pairs = _word_pairs(documents, _translations(config.lexicon, written))
    if sum(confidence == 1 and own != other for own, other, confidence in pairs) < _FEWEST_MATCHES:
        return None
    matches = _most_used(pairs, written)[: config.lexicon.words]
    return MatchedWords(_shuffled(matches, config.data.seed) if config.lexicon.shuffled else matches, documents)


def _training_text(language: Language, study: Study | None, compartment: int, tokens: int) -> list[str]:
    """The corpus's first tokens, with statements strewn among them. No question is read."""
    found = rewritten.sample(language.corpus, language.span[:tokens])
    if not study or compartment >= study.doses_FxN.shape[1]:
        return found
    doses_F = study.doses_FxN[:, compartment]
    doses_F = np.ceil(doses_F * min(1, _MOST_STATEMENTS / max(doses_F.sum(), 1))).astype(int)
    statements = [study.statement(fact, compartment, time) for fact, dose in enumerate(doses_F) for time in range(dose)]
    places = np.r_[: len(found), draws.uniform(0, "strewn statements", np.arange(len(statements))) * len(found)]
    found += statements
    return [found[index] for index in np.argsort(places, kind="stable")]


def _translations(config: ConfigDict, written: Sequence[Counts]) -> dict[str, str]:
    if not config.dictionary:
        return {}
    dictionary = dictionaries.read(config.dictionary)
    dictionary = dictionary.reversed() if config.reverse else dictionary
    dictionary.check_direction(written[1], written[0], "lexicon")
    chosen = lexicon.from_dictionary(dictionary, written[1], config.language, written[0])
    return {
        bare(word): bare(chosen[word]) for word in sorted(chosen.keys() & written[1].keys(), key=written[1].__getitem__)
    }


def _word_pairs(documents: list[list[str]], translations: dict[str, str]) -> list[tuple[str, str, float]]:
    """A bare word of compartment 1, one of compartment 0, and the confidence. A search takes seconds, so it is kept."""
    key = hashlib.sha256(json.dumps([_METHOD_VERSION, documents, sorted(translations.items())]).encode())
    path = storage.cache_folder() / "matched_words" / f"{key.hexdigest()[:32]}.json"
    if not path.exists():
        from compart_jax.languages import word_matching  # scikit-learn is slow to import.

        target, source = map(word_matching.Text.of, documents)
        path.parent.mkdir(parents=True, exist_ok=True)
        storage.write_whole(path, json.dumps(word_matching.match(source, target, translations)).encode())
    return json.loads(path.read_bytes())


def _most_used(pairs: Sequence[tuple[str, str, float]], written: Sequence[Counts]) -> list[Match]:
    forms: list[dict[str, list[str]]] = [collections.defaultdict(list) for _ in written]
    for own, counts in zip(forms, written, strict=True):
        for form, _ in counts.most_common():
            own[bare(form)].append(form)
    uses = {}
    for source, target, confidence in pairs:
        both = forms[0][target], forms[1][source]
        # Two names that keep the same company are still two things.
        are_names = all(form[0].isupper() for own in both for form in own)
        if all(both) and not are_names and both[0][0] != both[1][0] and not (source + target).isdecimal():
            counted = (sum(counts[form] for form in own) for own, counts in zip(both, written, strict=True))
            uses[Match((both[0][0], both[1][0]), confidence)] = confidence * min(counted)
    return sorted(uses, key=uses.__getitem__, reverse=True)


def _shuffled(matches: list[Match], seed: int) -> list[Match]:
    """Each word of compartment 0 gets the partner of another that is about as frequent."""
    shuffled = list(matches)
    for near in np.array_split(np.arange(len(matches)), max(1, len(matches) // _SHUFFLED_AMONG)):
        ring = near[np.argsort(draws.bits(seed, "shuffled matches", near))]
        for place, other in zip(ring, np.roll(ring, 1), strict=True):
            shuffled[place] = Match((matches[place].words[0], matches[other].words[1]), matches[other].confidence)
    return shuffled
