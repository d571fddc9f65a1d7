import errno
import os
from unittest import mock

import pytest

from compart_jax.errors import DivergedError, ReportedError, StoppedBySignal, UserError
from compart_jax.io import cli, records, storage

ROWS = [{"step": 0, "val_loss": 0.1 + 0.2}, {"step": 16_384, "tokens": 2**31}]


def test_rows_come_back_exactly(tmp_path):
    file = records.MetricsFile(tmp_path, ROWS[:1])
    file.add(ROWS[1])
    assert records.read_metrics(tmp_path) == ROWS
    assert records.evaluations(ROWS) == ROWS[:1]


def test_a_last_line_torn_anywhere_is_no_row(tmp_path):
    whole = records.as_lines(ROWS)
    for end in range(whole.index(b"\n"), len(whole) - 1):
        for padding in (b"", b"\0\0\0"):
            (tmp_path / records.METRICS).write_bytes(whole[:end] + padding * (end > whole.index(b"\n")))
            assert records.read_metrics(tmp_path) == ROWS[:1]


def test_a_bad_line_before_the_last_is_reported(tmp_path):
    (tmp_path / records.METRICS).write_bytes(b'{"step\n' + records.as_lines(ROWS))
    with pytest.raises(UserError, match="line 1"):
        records.read_metrics(tmp_path)


@pytest.mark.parametrize(
    ("content", "message"), [("{", "not valid JSON"), ("[]", "no format_version"), ('{"format_version": 2}', "Upgrade")]
)
def test_a_foreign_summary_is_refused(tmp_path, content, message):
    (tmp_path / records.SUMMARY).write_text(content)
    with pytest.raises(UserError, match=message):
        records.read_summary(tmp_path)


def test_a_full_disk_leaves_the_old_file(tmp_path):
    old = records.write_summary(tmp_path, {"step": 1})
    full = mock.patch.object(os, "fsync", side_effect=OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))
    with pytest.raises(ReportedError, match="is full"), full, storage.explained(tmp_path):
        records.write_summary(tmp_path, {"step": 2})
    assert records.read_summary(tmp_path) == old
    assert os.listdir(tmp_path) == [records.SUMMARY]


def test_checksums_are_crc32c(tmp_path):
    (tmp_path / "a [b]").mkdir()
    (tmp_path / "a [b]" / "digits").write_bytes(b"123456789")
    # The standard's check value.
    assert storage.checksums(tmp_path) == {"a [b]/digits": "e3069283"}


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (None, 0),
        (UserError("why"), 2),
        (DivergedError("why"), 1),
        (ZeroDivisionError("why"), 1),
        (StoppedBySignal("why", 15), 143),
        (KeyboardInterrupt(), 130),
    ],
)
def test_exit_statuses(capsys, error, status):
    with pytest.raises(SystemExit) as ending:
        cli.run(mock.Mock(side_effect=error))
    assert ending.value.code == status
    assert ("Traceback" in capsys.readouterr().err) == isinstance(error, ZeroDivisionError)
