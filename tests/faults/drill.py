"""The fault drill: seeded faults hit a run one after another, and it must end with the curve of one left alone.

python -m tests.faults.drill [--seed=N]
"""

import argparse
import collections
import contextlib
import functools
import pathlib
import random
import re
import shutil
import signal
import subprocess
import tempfile

from compart_jax.io import records
from tests import support
from tests.faults import bucket as buckets
from tests.faults import damage, processes, tiny

_SAVE_EVERY = 15
# No fault lets a run get further than this.
_STEPS_A_LAUNCH = 55
_SIGNALS = {
    "SIGKILL": signal.SIGKILL,
    "SIGKILL while resuming": signal.SIGKILL,
    "SIGTERM": signal.SIGTERM,
    "SIGTERM while resuming": signal.SIGTERM,
    "Ctrl-C": signal.SIGINT,
    "frozen host": signal.SIGSTOP,
}
# Runs a command with a run folder moved onto a small disk, which only that command sees.
_ON_SMALL_DISK = """
run=$1; shift
cp -a "$run" "$run.after" && mount -t tmpfs -o size=8m tmpfs "$run" && cp -a "$run.after/." "$run" || exit 99
"$@"; status=$?
rm -r "$run.after" "$run/filler"; cp -a "$run" "$run.after"; exit $status
"""


@functools.cache
def can_mount():
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(FileNotFoundError):
        return not subprocess.run(
            ["unshare", "-rm", "mount", "-t", "tmpfs", "x", folder], capture_output=True
        ).returncode
    return False


class Chain:
    """One run, started again after each fault. With a `bucket`, `folder` is a copy of the run folder there."""

    def __init__(self, root, corpus, steps, seed, hosts=1, bucket=None):
        self.folder, self.counts = root / "run", collections.Counter()
        self._root, self._hosts, self._bucket, self._random = root, hosts, bucket, random.Random(seed)
        self._command = functools.partial(tiny.command, train__steps=steps, checkpoint__every=_SAVE_EVERY)
        self._corpus, self._expected = corpus, []
        if bucket:
            bucket.upload(corpus, "data")

    def undisturbed(self):
        ended = processes.run(self._command(self._corpus, self._root / "undisturbed"), self._hosts)
        assert all(host.status == 0 for host in ended), ended
        return tiny.curve(self._root / "undisturbed")

    def run(self, faults, curve):
        """A fault is a name, or a name and the host that it hits. Those of files are found by the next start."""
        for fault in faults:
            name, victim = (fault, 0) if isinstance(fault, str) else fault
            if name == "torn metrics":
                self._spoil(self.folder / records.METRICS, lambda content: content[: -self._random.randint(2, 40)])
            elif name.endswith(" checkpoint"):
                self._damage_checkpoint(name.removesuffix(" checkpoint"))
            else:
                self._strike(name, victim)
                so_far = tiny.curve(self.folder)
                assert so_far == curve[: len(so_far)], f"The curve has changed after {fault}."
            self.counts[name] += 1
            print(f"  {name}{f' on host {victim}' if self._hosts > 1 else ''}: checkpoints {self._steps()}", flush=True)
        ended = self._launch()
        assert all(host.status == 0 for host in ended), ended
        assert tiny.curve(self.folder) == curve
        assert not [path for path in self.folder.rglob("*") if path.name.endswith(("-tmp", ".partial"))]

    def _strike(self, name, victim):
        newest = max(self._steps(), default=0)
        # Most of a tiny run's time goes into checkpoints, so most delays end inside one.
        moment = {"step": newest + self._random.randint(_SAVE_EVERY + 1, 25), "delay": self._random.uniform(0, 0.4)}
        if name.endswith("while resuming"):
            moment["step"] = 0
        if name == "full disk":
            ended = self._fill_disk(moment, victim)
            assert all(host.status == 1 and " is full. Free some space" in host.output for host in ended), ended
            assert not any("Traceback" in host.output for host in ended), ended
            return
        number = _SIGNALS[name]
        patience = {"COMPART_JAX_HOST_TIMEOUT": "20"} if number == signal.SIGSTOP else {}
        ended = self._launch({victim: moment | {"signal": number}}, patience)
        if number in (signal.SIGTERM, signal.SIGINT):
            saved = f"Stopped and saved at step {max(self._steps()):,}."
            assert all(host.status == 128 + number and saved in host.output for host in ended), ended
            return
        assert ended.pop(victim).status == 128 + signal.SIGKILL
        self.counts["(left a checkpoint half written)"] += len(self._steps()) < len(self._entries())
        for survivor in ended:
            # JAX itself aborts a host whose coordinator has gone.
            aborted = victim == 0 and survivor.status == 128 + signal.SIGABRT and "another task died" in survivor.output
            assert aborted or (survivor.status == 1 and "The same command continues" in survivor.output), survivor

    def _fill_disk(self, moment, victim):
        if self._hosts > 1 or not can_mount():
            return self._launch({victim: moment | {"file_limit": self._random.randint(0, 2000)}})
        fault = moment | {"fill": str(self.folder), "spare": self._random.randint(0, 40_000)}
        return self._launch({0: fault}, prefix=["unshare", "-rm", "sh", "-c", _ON_SMALL_DISK, "sh", str(self.folder)])

    def _damage_checkpoint(self, kind):
        *_, before, newest = self._steps()
        self._spoil(damage.largest_file(self.folder / records.CHECKPOINTS / str(newest)), damage.KINDS[kind])
        self._expected = [rf"checkpoint {newest} is damaged .* falls back to checkpoint {before}\.", _resuming(before)]

    def _spoil(self, path, change):
        content = change(path.read_bytes())
        path.unlink() if content is None else path.write_bytes(content)
        if self._bucket:
            name = f"run/{path.relative_to(self.folder)}"
            self._bucket.objects.pop(name) if content is None else self._bucket.put(name, content)

    def _launch(self, faults=None, environment=None, prefix=()):
        steps, command = self._steps(), self._command(self._corpus, self.folder)
        if self._bucket:
            command = self._command(f"gs://{buckets.NAME}/data", f"gs://{buckets.NAME}/run")
            environment = self._bucket.environment | (environment or {})
        ended = processes.run(command, self._hosts, faults=faults, environment=environment, prefix=prefix)
        if self._bucket or prefix:
            shutil.rmtree(self.folder, ignore_errors=True)
            self._bucket.download("run", self.folder) if self._bucket else (self._root / "run.after").rename(
                self.folder
            )
        if all(fault["step"] for fault in (faults or {}).values()):
            for pattern in self._expected or [_resuming(step) for step in steps[-1:]]:
                assert re.search(pattern, ended[0].output), (pattern, ended)
        if steps:
            assert max(self._steps()) >= steps[-2 if self._expected else -1], "A checkpoint was lost."
        self._expected = []
        return ended

    def _entries(self):
        return list((self.folder / records.CHECKPOINTS).glob("*"))

    def _steps(self):
        whole = (path for path in self._entries() if (path / "commit_success.txt").exists())
        return sorted(int(path.name) for path in whole if path.name.isdecimal())


def _resuming(step):
    return rf"Resuming at step {step:,}\."


# A checkpoint is damaged only after a stop, which leaves one to fall back on.
_ONE_HOST = [
    *("SIGTERM", "flipped checkpoint", "SIGKILL", "SIGKILL", "torn metrics", "SIGKILL while resuming", "full disk"),
    *("Ctrl-C", "truncated checkpoint", "torn metrics", "SIGKILL", "SIGTERM while resuming", "full disk", "SIGKILL"),
    *("SIGTERM", "missing checkpoint", "full disk", "SIGKILL", "SIGKILL", "SIGTERM", "torn metrics"),
]
_TWO_HOSTS = [
    *(("SIGTERM", 1), "flipped checkpoint", ("SIGKILL", 1), ("full disk", 1), ("SIGKILL", 0), "torn metrics"),
    *(("frozen host", 1), ("full disk", 0), ("frozen host", 0), ("Ctrl-C", 0)),
]
_IN_A_BUCKET = [
    *(("SIGTERM", 0), "truncated checkpoint", ("SIGKILL", 1), ("SIGKILL", 0), ("Ctrl-C", 1), "flipped checkpoint"),
    *("torn metrics", ("SIGKILL", 1)),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed, counts = parser.parse_args().seed, collections.Counter()
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(buckets.Bucket()) as bucket:
        root = pathlib.Path(scratch)
        corpus, curves = support.write_corpus(root / "data"), {}
        for title, faults, hosts, launches, store in (
            ("One host", _ONE_HOST, 1, 15, None),
            ("Two hosts", _TWO_HOSTS, 2, 8, None),
            ("Two hosts and a bucket", _IN_A_BUCKET, 2, 8, bucket),
        ):
            print(title, flush=True)
            chain = Chain(root / title, corpus, launches * _STEPS_A_LAUNCH, f"{seed} {title}", hosts, store)
            curves[hosts] = curves.get(hosts) or chain.undisturbed()
            chain.run(faults, curves[hosts])
            print(f"  All {len(curves[hosts])} rows equal those of the undisturbed run, bit for bit.", flush=True)
            counts += chain.counts
        assert not bucket.unexpected, bucket.unexpected
    print(f"{len(_ONE_HOST + _TWO_HOSTS + _IN_A_BUCKET)} faults, nothing lost: {dict(counts)}")


if __name__ == "__main__":
    main()
