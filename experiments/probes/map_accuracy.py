"""How much of a text the induced map ties, and how much of it wrongly, as the text shrinks or the sources differ.

python experiments/probes/map_accuracy.py                    the built-in corpus
python experiments/probes/map_accuracy.py --data=DIR --other=DIR

One part of the corpus is ciphered, and matched with another part. To make the sources differ, a share of the ciphered
part's sequences is replaced: by the same text backwards, and by that of --other, which needs the same tokenizer.
"""

import argparse
import time
from collections.abc import Iterator

import numpy as np

from compart_jax.config import scales
from compart_jax.data import builtin
from compart_jax.data.corpus import open_corpus
from compart_jax.languages import ciphers

LENGTH = 64


def sequences(path: str, most_tokens: int) -> tuple[np.ndarray, int]:
    corpus = open_corpus(path)
    ids = corpus.train.read(0, min(len(corpus.train), most_tokens) // LENGTH * LENGTH)
    return ids.reshape(-1, LENGTH).astype(np.int32), corpus.vocab_size or corpus.largest_id + 1


def cases(flags: argparse.Namespace, text: np.ndarray, size: int) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """A name, the sequences to cipher, and those to match them with."""
    random = np.random.default_rng(flags.seed)
    first, second = np.array_split(text, 2)
    for tokens in flags.tokens:
        yield "the same source", first[-tokens // LENGTH :], second[-tokens // LENGTH :]
    if not flags.shares:
        return
    first, second = (random.permutation(part[-flags.mixed_tokens // LENGTH :]) for part in (first, second))
    others = {"backwards": first[:, ::-1]}
    if flags.other:
        others["other text"] = random.permutation(sequences(flags.other, flags.mixed_tokens)[0])
    for name, other in others.items():
        for share in flags.shares:
            count = min(len(first), len(other))
            replaced = round(share * count)
            yield f"{share:.0%} {name}", np.vstack([other[:replaced], first[replaced:count]]), second
    yield "unigram noise", random.permutation(first.ravel()).reshape(first.shape), second
    yield "uniform noise", random.integers(size, size=first.shape), second


def measure(text: np.ndarray, reference: np.ndarray, size: int, seed: int) -> str:
    random, start = np.random.default_rng(seed), time.process_time()
    cipher = random.permutation(size)
    counted = ciphers.Neighbours(cipher[random.permutation(text)], size)
    match = ciphers.match(counted, ciphers.Neighbours(random.permutation(reference), size))
    is_tied = match.partners_V != ciphers.FREE
    is_wrong = is_tied & (match.partners_V != np.argsort(cipher))
    tied, wrong = (counted.counts_V[chosen].sum() / text.size for chosen in (is_tied, is_wrong))
    return (
        f"{text.size:>10,} {tied:>10.2%} {wrong:>8.2%} {is_tied.sum():>7,} {is_wrong.sum():>7,} "
        f"{match.agreement:>10.2f} {match.fit:>6.2f} {time.process_time() - start:>8.1f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", metavar="DIR", help="a folder of shards")
    parser.add_argument("--other", metavar="DIR", help="shards of another kind of text")
    parser.add_argument("--tokens", type=int, nargs="*", default=[2**power for power in range(14, 21)], help="a side")
    parser.add_argument("--shares", type=float, nargs="*", default=[0.25, 0.5, 0.75, 1], help="that are replaced")
    parser.add_argument("--mixed_tokens", type=int, default=2**19, help="a side, where some are replaced")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()
    path = flags.data or builtin.builtin_corpus(scales.BUILTIN_VOCAB_SIZE)
    text, size = sequences(path, 2 * max([*flags.tokens, flags.mixed_tokens]))
    print(f"{'':<18}    tokens  text tied  wrongly     ids   wrong  agreement    fit  CPU sec")
    for name, ciphered, reference in cases(flags, text, size):
        print(f"{name:<18}{measure(ciphered, reference, size, flags.seed)}", flush=True)


if __name__ == "__main__":
    main()
