import ntpath
import os
import pathlib
import types

from fsspec.implementations import local

from compart_jax.io import storage


def test_checksums_are_listed_by_relative_name_on_windows(tmp_path, monkeypatch):
    """fsspec's own code for Windows runs here, on a folder that is named like a drive."""
    folder = tmp_path / "C:" / "run"
    (folder / "default").mkdir(parents=True)
    (folder / "default" / "weights").write_bytes(b"123456789")
    expected = {"default/weights": "e3069283"}  # The check value of CRC-32C.
    assert storage.checksums(folder) == expected

    monkeypatch.chdir(tmp_path)
    for module in (storage, local):
        monkeypatch.setattr(module, "os", types.SimpleNamespace(**vars(os) | {"sep": ntpath.sep}))
    monkeypatch.setattr(storage, "as_path", pathlib.PureWindowsPath)
    assert storage.checksums("C:\\run") == expected
