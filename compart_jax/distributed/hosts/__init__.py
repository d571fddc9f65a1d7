"""Many hosts as one job (docs/faults.md). On one host, all of this does the plain thing."""

from compart_jax.distributed.hosts.agreement import from_process_zero, gather, is_process_zero, together
from compart_jax.distributed.hosts.joining import join
from compart_jax.distributed.hosts.watch import leave, lockstep

__all__ = ["from_process_zero", "gather", "is_process_zero", "join", "leave", "lockstep", "together"]
