"""How much of a real text a dictionary covers, and how often its choice stands in the text's true translation.

python experiments/probes/dictionary_quality.py ENGLISH.txt OTHER.txt DICTIONARY LANGUAGE [--reverse]
"""

import argparse
import functools

from compart_jax.languages import dictionaries, lexicon, morphology
from compart_jax.languages.splitting import WORD, count_words
from compart_jax.languages.translator import Translator
from compart_jax.text.writer.inputs import resolve_parallel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("english", "other", "dictionary", "language"):
        parser.add_argument(name)
    parser.add_argument("--reverse", action="store_true", help="the dictionary's headwords are English")
    flags = parser.parse_args()
    english, other = zip(*resolve_parallel([flags.english, flags.other]).pairs(), strict=True)
    dictionary = dictionaries.read(flags.dictionary)
    dictionary = dictionary.reversed() if flags.reverse else dictionary
    counts, frequencies, stem = count_words(other), count_words(english), morphology.forms("en")[-1]
    stems = [set(map(stem, WORD.findall(text))) for text in english]
    # The control looks in the paragraph that lies half the corpus away.
    wrong = stems[len(stems) // 2 :] + stems[: len(stems) // 2]
    print("lookup    choice    covered  found  control  restored")
    for language, by_frequency in (("", False), ("", True), (flags.language, False), (flags.language, True)):
        chosen = lexicon.from_dictionary(dictionary, counts, language, frequencies if by_frequency else None)
        translator = Translator(chosen, counts)
        translate = functools.cache(translator.translate)
        # Words in Latin letters, such as commands, would be found without any dictionary.
        words = [[stem(translate(w).rstrip("0123456789")) for w in WORD.findall(t) if not w.isascii()] for t in other]
        found, control = (
            sum(word in own for line, own in zip(words, sets, strict=True) for word in line) / sum(map(len, words))
            for sets in (stems, wrong)
        )
        restored = sum(translator.restore(translator.translate(text)) == text for text in other) / len(other)
        print(
            f"{'inflected' if language else 'exact':9} {'frequent' if by_frequency else 'first':9} "
            f"{translator.coverage:7.1%} {found:6.1%} {control:8.1%} {restored:9.2%}"
        )


if __name__ == "__main__":
    main()
