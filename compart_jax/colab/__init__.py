"""What experiments/colab.ipynb needs beside a sweep: a copy of its results on Drive, and how long it will take."""

from compart_jax.colab.drive import DriveBackup, copy_shards
from compart_jax.colab.duration import conditions_of, expected_duration

__all__ = ["DriveBackup", "conditions_of", "copy_shards", "expected_duration"]
