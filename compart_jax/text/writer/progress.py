"""What `prepare` shows while it works, on standard error."""

import collections
import sys
from collections.abc import Iterable, Iterator

import tqdm

_MESSAGES_OF_A_KIND = 20


class Console:
    def __init__(self, quiet: bool) -> None:
        self._quiet = quiet
        self._said: set[str] = set()
        self._count_by_kind: collections.Counter[str] = collections.Counter()

    def say(self, message: str) -> None:
        """Inputs are read more than once and faults come in thousands, so repeats are dropped."""
        kind = message.partition(" ")[0]
        if self._quiet or message in self._said or self._count_by_kind[kind] == _MESSAGES_OF_A_KIND:
            return
        self._said.add(message)
        self._count_by_kind[kind] += 1
        is_last = self._count_by_kind[kind] == _MESSAGES_OF_A_KIND
        tqdm.tqdm.write(message + (" More of this kind are not shown." if is_last else ""), file=sys.stderr)

    def bar(self, title: str, total: float | None, unit: str) -> tqdm.tqdm:
        # A batch job's log gets a line now and then rather than ten a second.
        interval = 0.2 if sys.stderr.isatty() else 10
        return tqdm.tqdm(desc=title, total=total, unit=unit, unit_scale=True, mininterval=interval, disable=self._quiet)

    def counting(self, title: str, documents: Iterable[str]) -> Iterator[str]:
        with self.bar(title, None, " characters") as bar:
            for document in documents:
                bar.update(len(document))
                yield document
