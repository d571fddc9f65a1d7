"""Tiny stored runs, which cost no training: one layer of width 8, and 320 base ids."""

import pathlib

_FIXTURES = pathlib.Path(__file__).parents[1] / "fixtures"
SHARDS = _FIXTURES / "v1" / "shards"
# At a context of 8, and of 16.
TWO_COMPARTMENTS = _FIXTURES / "v1" / "run"
ONE_COMPARTMENT = _FIXTURES / "release_0_1" / "sweep" / "c1-03b5759331-seed0"
