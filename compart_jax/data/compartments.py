"""Opens the source of each compartment, and settles the base vocabulary that they have in common."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from compart_jax.config import scales
from compart_jax.data import builtin, markov, matched_words, pairs, presenting, rewritten, toy_people, toy_world
from compart_jax.data.corpus import Corpus, open_corpus
from compart_jax.data.matched_words import MatchedWords
from compart_jax.data.pairs import SentencePairs
from compart_jax.data.presenting import Language
from compart_jax.data.sources import CORPUS, NOISES, UNIFORM, Noise, Source, Text
from compart_jax.data.word_swaps import WordSwaps
from compart_jax.errors import UserError, suggest
from compart_jax.facts.opening import open_study
from compart_jax.facts.study import Study
from compart_jax.io import storage
from compart_jax.languages import dictionaries
from compart_jax.model import vocab
from compart_jax.text.readers import small_files
from compart_jax.text.tokenizers import Tokenizer


@dataclasses.dataclass(frozen=True)
class Data:
    sources: tuple[Source, ...]  # One a compartment. Those that take turns at one order have the same object.
    vocab_size: int
    shared_tokens: list[int]
    record: dict[str, Any]  # What config.json says of the data.
    notes: list[str]
    tokenizer: Tokenizer | None = None
    end_of_document: int | None = None
    study: Study | None = None
    languages: Mapping[int, Language] = dataclasses.field(default_factory=dict)  # Of the compartments that read text.
    pairs: SentencePairs | None = None
    matched: MatchedWords | None = None  # Under `lexicon.words`, unless the two texts cannot be matched.

    @property
    def has_one_source(self) -> bool:
        """Whether the compartments are clones, so that any text can be shown in any of them."""
        return len(set(self.record["sources"])) <= 1

    def lines(self) -> list[tuple[str, str]]:
        """What was read from a user's files, to show when the run starts, each with its heading."""
        made = (each for language in self.languages.values() for each in language.presentations.values())
        words = [("words", line) for each in made for line in each.lines]
        return words + [("facts", line) for line in (self.study.lines() if self.study else ())]

    def require_one_source(self, key: str, otherwise: str = "") -> None:
        if not self.has_one_source:
            if otherwise and any(language.presentations for language in self.languages.values()):
                otherwise += ". Under a presentation, set data.pairs=generated and data.sources=corpus,corpus"
            raise UserError(
                f"{key} shows one text in two compartments, so all of data.sources must be the same."
                + (f" Between real languages, set {otherwise}." if otherwise else "")
            )

    def word_swaps(self, key: str, path: str = "", language: str = "", reverse: bool = False) -> WordSwaps:
        """From the dictionary at `path`, which the config's `key` names, or else learnt from the pairs."""
        if not self.tokenizer or len(self.sources) != 2:
            raise UserError(f"{key} needs the words of two compartments. Use shards made by prepare, at c = 2.")
        if not path:
            if self.matched:
                return WordSwaps.from_matches([each.words for each in self.matched.matches])
            if not self.pairs:
                raise UserError(f"Set {key}, or data.pairs or lexicon.words to learn a dictionary from.")
            return WordSwaps.from_pairs(self.pairs, self.tokenizer)
        dictionary = dictionaries.read(path).reversed() if reverse else dictionaries.read(path)
        swaps = WordSwaps.from_dictionary(dictionary, language, self.sources, self.tokenizer, key.partition(".")[0])
        if not all(swaps.by_language):
            raise UserError(f"{key} has no headword in compartment 1's language. Should it be read in reverse?")
        return swaps


def folders(config: ConfigDict) -> list[str | None]:
    """For each compartment, the folder that its source is made from: "" for the built-in corpus, None for none."""
    of_the_corpus = {CORPUS, *NOISES, *presenting.source_names(config)}
    names = [str(name) for name in config.data.sources] or [CORPUS]
    # Uniform noise needs a corpus only for its V.
    needless = UNIFORM if set(names) - of_the_corpus else None
    return [None if name == needless else config.data.path if name in of_the_corpus else name for name in names]


def open_data(config: ConfigDict) -> Data:
    """The data of a resolved config."""
    names, length, seed, paths = config.data.sources, config.model.context, config.data.seed, folders(config)
    if config.data.builtin == "markov" and "" in paths and set(names) != {UNIFORM}:
        return _of_the_chain(config)
    sides = pairs.open_sides(config.data.pairs) if config.data.pairs not in ("", pairs.GENERATED) else []
    # What is made from `data.path` comes first, and then the named folders.
    in_order = [path for _, path in sorted(zip(names, paths, strict=True), key=lambda each: each[0] == each[1])]
    corpora = {path: _open(config, path) for path in dict.fromkeys(in_order) if path is not None}
    if config.data.as_bytes:
        if sides:
            raise UserError("data.as_bytes cannot act on data.pairs. Prepare the pairs with --tokenizer=bytes.")
        most = config.train.steps * config.train.batch_size * length
        corpora = {path: rewritten.in_bytes(corpus, most) for path, corpus in corpora.items()}
    first = next(iter(corpora.values()))
    # A stored config has the V that the lexicon's words have raised.
    size, notes = _vocab_size(None if config.lexicon.words else config.data.vocab_size, [*corpora.values(), *sides])
    read = [None if name in NOISES or path is None else corpora[path] for name, path in zip(names, paths, strict=True)]

    study = open_study(config, [corpus.fingerprint if corpus else None for corpus in read])
    if study and not first.tokenizer:
        raise UserError(f"Facts are text, and {first.folder} has no tokenizer. Use shards made by prepare.")
    words = {index: study.words(index) for index in range(config.facts.languages)} if study else {}
    languages = presenting.present(config, _originals(read, config.data.documents == "disjoint"), words)
    if study and any(language.presentations for language in languages.values()):
        study = study.presented([languages[index % len(names)].present for index in range(config.facts.languages)])

    tokenizer, matched = first.tokenizer, matched_words.find(config, languages, study) if config.lexicon.words else None
    if matched and tokenizer:
        tokenizer = matched.tokenizer(tokenizer, config.lexicon.words)
        size = tokenizer.vocab_size
    elif config.lexicon.words:
        notes.append("the two languages could not be matched, so this is the plain run.")

    def encoded(corpus: Corpus, span: range) -> tuple[Corpus, range]:
        if not tokenizer or tokenizer is first.tokenizer:
            return corpus, span
        corpus = rewritten.encoded_by(tokenizer, corpus, span)
        return corpus, range(len(corpus.train))

    @functools.cache
    def source(what: Language | str, reader: int) -> Source:
        if isinstance(what, Language):
            # Whole words take fewer tokens, so a run reads further.
            most = rewritten.span_for(2 * config.train.steps * config.train.batch_size * length) if matched else None
            return Text(*encoded(what.corpus, what.span[:most]), size, length, seed)
        return Noise(what, NOISES[what](size, first.token_counts), length, seed)

    # A source of its own gives a compartment the order from its start, and so the same text as the others.
    apart = config.data.documents == "identical"
    sources = tuple(source(languages.get(index, name), index * apart) for index, name in enumerate(names))
    mass, end = config.vocab.shared_mass, config.vocab.shared_end
    shared = vocab.tokens_by_mass(first.token_counts(size), mass, end) if mass else []
    record: dict[str, Any] = {
        "fingerprint": first.fingerprint,
        "tokenizer_fingerprint": tokenizer.fingerprint if tokenizer else first.tokenizer_fingerprint,
        "folder": str(first.folder),
        "train_tokens": len(first.train),
        "sources": [languages[i].fingerprint if i in languages else name for i, name in enumerate(names)],
        "shared_tokens": shared,
        # By the key that names it, the fingerprint of each other file that the run reads.
        "files": {"facts.source": study.fingerprint} if study and study.fingerprint else {},
    }
    for name, made in (each for language in languages.values() for each in language.presentations.items()):
        record |= {name: made.record} if made.record else {}
        record["files"] |= made.files
        record |= {} if made.seed is None else {"drawn_with": made.seed}
    paired = None
    if config.data.pairs:
        fingerprints, sides = [], _sides_in_order(sides, read, languages)
        for index, original in enumerate(sides):
            language = languages.get(index)
            sides[index] = side = language.present_whole(original) if language else original
            drawn_from = language and language.drawn_from
            fingerprints.append(original.fingerprint + drawn_from if drawn_from else side.fingerprint)
        record["files"]["data.pairs"] = small_files.fingerprint(fingerprints)
        sides = [encoded(side, range(len(side.train)))[0] for side in sides]
        paired = SentencePairs.from_sides(sides, config.data.pair_limit, seed)
    end_of_document = tokenizer.end_of_document if tokenizer else None
    return Data(sources, size, shared, record, notes, tokenizer, end_of_document, study, languages, paired, matched)


def stand_in(config: ConfigDict) -> Data:
    """Noise in the shape of a resolved config's data, to compile or time a run whose data is not at hand."""
    size = config.data.vocab_size or scales.BUILTIN_VOCAB_SIZE
    noise = Noise(UNIFORM, np.ones(size, np.int64), config.model.context, config.data.seed)
    paired = pairs.stand_in(config.data.pair_limit) if config.data.pairs else None
    return Data((noise,) * config.compartments, size, [], {"sources": []}, [], end_of_document=0, pairs=paired)


def _of_the_chain(config: ConfigDict) -> Data:
    data, length = config.data, config.model.context
    if (
        config.facts.source
        or data.pairs
        or data.as_bytes
        or config.lexicon.words
        or set(data.sources) - {CORPUS, *NOISES}
    ):
        raise UserError(
            "This config needs text, and the Markov chain of toy scale has no words. "
            "Take laptop scale, or name a corpus with --config.data.path."
        )
    presenting.present(config, {}, {})  # It refuses any that is on.
    size = data.vocab_size or markov.DEFAULT_VOCAB_SIZE
    chain = markov.MarkovChain(size, length, data.seed)
    counts_V = chain.token_counts()
    common = {name: Noise(name, of(size, lambda _: counts_V), length, data.seed) for name, of in NOISES.items()}
    sources = tuple(
        markov.MarkovChain(size, length, data.seed, reader=index * (data.documents == "disjoint"))
        if name == CORPUS and data.documents != "any"
        else common.get(name, chain)
        for index, name in enumerate(data.sources)
    )
    mass = config.vocab.shared_mass
    shared = vocab.tokens_by_mass(counts_V, mass, config.vocab.shared_end) if mass else []
    record: dict[str, Any] = {
        "fingerprint": chain.fingerprint,
        "tokenizer_fingerprint": None,
        "folder": "the Markov chain",
        "sources": [chain.fingerprint if name == CORPUS else name for name in data.sources],
        "shared_tokens": shared,
        "files": {},
    }
    if data.sources[0] == CORPUS:
        record["entropy_floor"] = chain.loss(chain.validation(config.eval.rows))
    return Data(sources, size, shared, record, [])


def _originals(read: list[Corpus | None], disjoint: bool) -> dict[int, Language]:
    """By compartment, the span of its corpus that it reads."""
    languages = {}
    for index, corpus in enumerate(read):
        if corpus:
            readers = [other for other, its in enumerate(read) if its == corpus] if disjoint else [index]
            start, stop = ((readers.index(index) + end) * len(corpus.train) // len(readers) for end in (0, 1))
            languages[index] = Language(corpus, range(start, stop))
    return languages


def _sides_in_order(sides: list[Corpus], read: list[Corpus | None], languages: dict[int, Language]) -> list[Corpus]:
    """The side of `data.pairs` that each compartment starts from. Without any, the corpus is both."""
    first, second = (corpus and corpus.fingerprint for corpus in [*read, *read][:2])
    if not sides:
        if not (read[0] and first == second and any(each.presentations for each in languages.values())):
            raise UserError("data.pairs=generated pairs the corpus with a presentation of it. Unset data.sources.")
        sides = [read[0]] * 2
    elif first != second and (first == sides[1].fingerprint or second == sides[0].fingerprint):
        sides = sides[::-1]
    elif first == second and any(each.presentations for each in languages.values()):
        sides = [sides[0]] * 2  # Presentations of one corpus start from one language.
    return sides


def _open(config: ConfigDict, path: str) -> Corpus:
    if path != config.data.path and path.isidentifier() and not storage.as_path(path).exists():
        kinds = [CORPUS, *NOISES, *presenting.source_names(config)]
        raise UserError(
            f"data.sources names '{path}', which is no folder and no kind of source. {suggest(path, kinds)}"
        )
    if not path and config.data.builtin in ("facts", "people"):
        return (toy_world if config.data.builtin == "facts" else toy_people).corpus()
    size = None if config.data.as_bytes or config.lexicon.words else config.data.vocab_size  # These change V.
    return open_corpus(path or builtin.builtin_corpus(size or scales.BUILTIN_VOCAB_SIZE))


def _vocab_size(configured: int | None, corpora: list[Corpus]) -> tuple[int, list[str]]:
    described = [corpus for corpus in corpora if corpus.vocab_size]
    for first, other in zip(described, described[1:], strict=False):
        if (first.vocab_size, first.tokenizer_fingerprint) != (other.vocab_size, other.tokenizer_fingerprint):
            raise UserError(
                f"{first.folder} and {other.folder} were made with different tokenizers. "
                "Prepare both with the same --tokenizer."
            )
    size = (described[0].vocab_size if described else configured) or max(corpus.largest_id for corpus in corpora) + 1
    for corpus in corpora:
        corpus.check_ids(size)
    if described and configured not in (None, size):
        return size, [f"V is {size:,} as the manifest says, not data.vocab_size={configured}."]
    if not described and not configured:
        return size, [f"There is no manifest, so V is the largest id + 1 = {size:,}. Set data.vocab_size to change it."]
    return size, []
