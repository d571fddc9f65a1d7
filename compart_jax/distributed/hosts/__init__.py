"""Many hosts as one job (docs/faults.md). On one host, all of this does the plain thing."""

from compart_jax.distributed.hosts.agreement import from_first, gather, is_first, together
from compart_jax.distributed.hosts.joining import join
from compart_jax.distributed.hosts.watch import leave, lockstep

__all__ = ["from_first", "gather", "is_first", "join", "leave", "lockstep", "together"]
