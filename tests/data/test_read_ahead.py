import threading

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from compart_jax.data import order, read_ahead
from compart_jax.errors import UserError

# Four sequences to a block, and so 512 to a window.
LENGTH = order.BLOCK_TOKENS // 4
WINDOW = 4 * order.BLOCKS_IN_WINDOW


class Store:
    """A stream in which each token is the number of its sequence."""

    def __init__(self):
        self.requests, self.open, self.error = [], threading.Event(), None
        self.open.set()

    def read_all(self, spans):
        return [self.read(*span) for span in spans]

    def read(self, start, count):
        self.requests.append(start)
        assert self.open.wait(60)
        if self.error:
            raise self.error
        return np.arange(start // LENGTH, (start + count) // LENGTH, dtype=np.uint16).repeat(LENGTH)


def reader_of(rows, first=0):
    store, shuffled = Store(), order.RowOrder(0, "train", rows, LENGTH)
    return store, shuffled, read_ahead.ReadAhead(store, shuffled, first * LENGTH, LENGTH)


@hypothesis.settings(max_examples=10)
@hypothesis.given(
    rows=st.integers(1, 3 * WINDOW), first=st.integers(0, 9), indices=st.lists(st.integers(0, 9 * WINDOW), max_size=9)
)
@hypothesis.example(rows=WINDOW, first=3, indices=[WINDOW, 0, WINDOW - 1])
def test_gives_the_sequences_of_the_order_at_any_indices(rows, first, indices):
    _, shuffled, reader = reader_of(rows, first)
    expected = first + shuffled.rows_at(indices)
    np.testing.assert_array_equal(reader.rows_at(np.array(indices, int))[:, [0, -1]].T, [expected] * 2)


@pytest.mark.parametrize("start", [0, 7 * WINDOW], ids=["within an epoch", "into the next epoch"])
def test_the_next_window_has_arrived_before_it_is_asked_for(start):
    store, shuffled, reader = reader_of(8 * WINDOW)
    reader.rows_at(np.array([start]))
    reader._background.shutdown()
    requested = {token // LENGTH // 4 for token in store.requests}
    assert len(store.requests) == 2 * order.BLOCKS_IN_WINDOW
    assert requested == set(shuffled.rows_at(np.arange(start, start + 2 * WINDOW)) // 4)


def test_a_step_does_not_wait_for_what_is_read_ahead_and_nothing_is_read_twice():
    store, shuffled, reader = reader_of(8 * WINDOW)
    reader.rows_at(np.array([0]))
    reader._background.submit(store.open.clear).result()
    np.testing.assert_array_equal(reader.rows_at(np.array([WINDOW]))[:, 0], shuffled.rows_at([WINDOW]))
    store.open.set()
    for start in range(WINDOW, 7 * WINDOW, 100):
        reader.rows_at(np.arange(start, min(start + 100, 7 * WINDOW)))
    assert len(set(store.requests)) == len(store.requests) >= 7 * order.BLOCKS_IN_WINDOW


def test_scattered_indices_fetch_their_own_sequences_alone():
    store, _, reader = reader_of(8 * WINDOW)
    reader.rows_at(np.arange(5) * WINDOW)
    assert len(store.requests) == 5


def test_a_failed_request_is_raised():
    store, _, reader = reader_of(3)
    store.error = UserError("Shard x has been truncated")
    with pytest.raises(UserError, match="truncated"):
        reader.rows_at(np.arange(3))
