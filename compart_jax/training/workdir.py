"""Claims a run folder for one job."""

import contextlib
import os
import uuid
from collections.abc import Callable, Iterator

import jax
from etils import epath
from ml_collections import ConfigDict

from compart_jax.config import identity
from compart_jax.config.sections import flatten
from compart_jax.distributed import devices, hosts
from compart_jax.errors import UserError
from compart_jax.io import records, storage
from compart_jax.training import lock


def locate(workdir: storage.PathLike) -> epath.Path:
    name = os.fspath(workdir)
    in_bucket = name.startswith("gs://") and name[5:6] not in ("", "/")
    if not in_bucket and (storage.is_remote(name) or name.startswith("gs:")):
        raise UserError(f"--workdir={name} is neither a folder on this machine nor gs://BUCKET/FOLDER.")
    return storage.as_path(name)


@contextlib.contextmanager
def claim(folder: epath.Path) -> Iterator[Callable[[], None]]:
    """The first host holds the folder's lock for all. Gives the function of `lock.hold`."""
    with contextlib.ExitStack() as stack:
        with hosts.together():
            confirm = stack.enter_context(lock.hold(folder)) if hosts.is_process_zero() else lambda: None
        if jax.process_count() > 1 and not storage.is_remote(folder):
            _check_shared(folder)
        stack.enter_context(devices.sharing_compiled(folder))
        yield confirm


def _check_shared(folder: epath.Path) -> None:
    """On disks of their own, the hosts would each write a part of every checkpoint, and none could be restored."""
    probe = folder / hosts.gather(f".{uuid.uuid4().hex}.partial")[0]
    hosts.from_process_zero(probe.touch)
    seen = hosts.gather(probe.exists())
    hosts.from_process_zero(probe.unlink)
    if not all(seen):
        raise UserError(
            f"The hosts do not share {folder}. Use a --workdir on gs://, or on a disk that all have mounted."
        )


def check_hosts_agree(folder: epath.Path, config: ConfigDict, inputs: records.Record) -> None:
    """Hosts with different flags or files would train on, and mix their results."""
    # These may lie in another place on each host, and count by their content.
    own = {key: value for key, value in flatten(config.to_dict()).items() if key not in ("data.path", "plugins")}
    own |= {"data.sources": inputs["data"]["sources"], "--workdir": str(folder)} | inputs["data"]["files"]
    own |= identity.inputs_of(inputs, {}) | {"the tokenizer": inputs["data"].get("tokenizer_fingerprint")}
    first, *others = hosts.gather({key: str(value) for key, value in own.items()})
    for other in others:
        if differing := sorted(key for key in first | other if first.get(key) != other.get(key)):
            lines = [f"  {key}: {first.get(key)} on one, {other.get(key)} on another" for key in differing]
            raise UserError("\n".join(["The hosts disagree:", *lines, "Give all of them the same command and data."]))
