"""TensorBoard's events, written like `metrics.jsonl`.

tensorboardX's own writer has a thread that dies on a full disk, after which its caller blocks for ever.
"""

import struct
import time
from typing import Any

from etils import epath
from tensorboardX.proto import event_pb2, summary_pb2
from tensorboardX.record_writer import masked_crc32c

from compart_jax.io import records, storage


class TensorBoardWriter:
    def __init__(self, folder: epath.Path, first_step: int) -> None:
        """TensorBoard drops what earlier files hold from `first_step` on."""
        (folder / "tensorboard").mkdir(parents=True, exist_ok=True)
        seconds, nanoseconds = divmod(time.time_ns(), 10**9)
        restart = event_pb2.SessionLog(status=event_pb2.SessionLog.START)
        self.file = storage.GrowingFile(
            folder / "tensorboard" / f"events.out.tfevents.{seconds}.{nanoseconds:09}",
            _event(file_version="brain.Event:2") + _event(step=first_step, session_log=restart),
        )

    def add(self, row: records.Record) -> None:
        summary = summary_pb2.Summary()
        for tag, scalar in records.scalars(row).items():
            summary.value.add(tag=tag, simple_value=scalar)
        self.file.add(_event(step=row["step"], summary=summary))


def _event(**fields: Any) -> bytes:
    """One record of a TFRecord file: a length and the content, each with its checksum."""
    content = event_pb2.Event(wall_time=time.time(), **fields).SerializeToString()
    return b"".join(
        part + struct.pack("<I", masked_crc32c(part)) for part in (struct.pack("<Q", len(content)), content)
    )
