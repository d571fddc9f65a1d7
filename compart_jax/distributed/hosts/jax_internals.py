"""All that the package takes from `jax._src`, because JAX has no public name for it. Check it when JAX is raised."""

from typing import Any

import jax
from jax._src import distributed
from jax._src.clusters import cloud_tpu_cluster


def coordinator() -> tuple[Any, int, int]:
    """The client of the coordinator's key-value store, as Orbax takes it, this host's index and the host count.

    The coordinator runs on index 0. On a TPU pod that need not be `jax.process_index()` 0.
    """
    state = distributed.global_state
    return state.client, state.process_id, state.num_processes


def on_a_pod() -> bool:
    """It starts no back end. JAX asks the metadata server only where it has found TPU chips on the PCI bus."""
    if "tpu" not in (jax.config.values["jax_platforms"] or ""):
        return False
    clusters = cloud_tpu_cluster.GkeTpuCluster, cloud_tpu_cluster.GceTpuCluster
    try:
        return any(cluster.is_env_present() and cluster.get_process_count() > 1 for cluster in clusters)
    except (OSError, ValueError):  # Hosted notebooks have chips, but no such metadata.
        return False
