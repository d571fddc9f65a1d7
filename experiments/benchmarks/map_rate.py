"""The time and memory that finding the map between two compartments takes, at the paper's vocabulary.

python experiments/benchmarks/map_rate.py

The text is a Markov chain with Zipf's frequencies. c compartments take c - 1 such matches.
"""

import argparse
import resource
import time

import numpy as np

from compart_jax.languages import ciphers

LENGTH, SUCCESSORS = 64, 256


def zipf(size: int) -> np.ndarray:
    weights = 1 / (np.arange(size) + 3)
    return weights / weights.sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ids", type=int, default=16_384)
    parser.add_argument("--tokens", type=int, default=2**23, help="a side")
    flags = parser.parse_args()
    size, random = flags.ids, np.random.default_rng(0)
    successors = random.choice(size, (size, SUCCESSORS), p=zipf(size))
    ids = np.zeros((LENGTH + 4, 2 * flags.tokens // LENGTH), np.int32)
    for at in range(1, len(ids)):
        ids[at] = successors[ids[at - 1], random.choice(SUCCESSORS, ids.shape[1], p=zipf(SUCCESSORS))]
    (text, reference), cipher = np.split(ids[4:].T.copy(), 2), random.permutation(size)

    times = [time.process_time()]
    counted = ciphers.Neighbours(cipher[text], size, size), ciphers.Neighbours(reference, size, size)
    times.append(time.process_time())
    partners = ciphers.match(*counted).partners_V
    counting, matching = np.diff([*times, time.process_time()])

    is_tied = partners != ciphers.FREE
    wrong = (partners != np.argsort(cipher))[is_tied].sum()
    print(f"CPU seconds: {counting / 2:.1f} to count a text, {matching:.1f} to match two.")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GiB (on Linux).")
    print(
        f"Of {len(counted[0].ids):,} ids, {is_tied.sum():,} are tied, {wrong:,} "
        f"of them wrongly. They are {counted[0].counts_V[is_tied].sum() / text.size:.1%} of the text."
    )


if __name__ == "__main__":
    main()
