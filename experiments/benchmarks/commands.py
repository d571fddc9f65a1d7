"""Times small commands from start to exit, in this checkout and in another, which take turns.

  git worktree add ../before 54667dc
  python experiments/benchmarks/commands.py --beside=../before

A command's first round starts with an empty cache folder. The others use what that has left, and their median is shown.
"""

import argparse
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

HERE = pathlib.Path(__file__).resolve().parents[2]
TWELVE_RUNS = "sweep --experiment=slowdown:toy --seeds=3"
# Each command's words, and its exit status.
COMMANDS = {
    "refusal": (f"{TWELVE_RUNS} --config.train.stpes=1", 2),
    "dry_run": (f"{TWELVE_RUNS} --dry_run", 0),
    "report": ("report", 0),
    "sweep": ("sweep --config=c8:toy --seeds=4", 0),
}


def seconds(checkout: pathlib.Path, cache: pathlib.Path, workdir: pathlib.Path, words: str, status: int) -> float:
    module, *flags = words.split()
    command = [sys.executable, "-m", f"compart_jax.{module}", *flags, f"--workdir={workdir}"]
    started = time.perf_counter()
    ended = subprocess.run(
        command, cwd=checkout, env=os.environ | {"COMPART_JAX_CACHE": str(cache)}, capture_output=True
    )
    if ended.returncode != status:
        raise SystemExit(f"{words} failed in {checkout}:\n{ended.stderr.decode()[-1500:]}")
    return time.perf_counter() - started


def timed(name: str, checkout: pathlib.Path, folder: pathlib.Path) -> float:
    cache, workdir, trained = folder / "cache", folder / "workdir", folder / "trained"
    shutil.rmtree(workdir, ignore_errors=True)
    if name == "report":
        if not trained.exists():
            seconds(checkout, cache, trained, f"{TWELVE_RUNS} --config.train.steps=500", 0)
        shutil.copytree(trained, workdir)
    return seconds(checkout, cache, workdir, *COMMANDS[name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--beside", type=pathlib.Path, required=True, metavar="CHECKOUT")
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()

    print("| Command | Cache | Here, s | Beside, s | Ratio |\n|---|---|---|---|---|")
    for name in arguments.commands:
        with tempfile.TemporaryDirectory() as scratch:
            sides = (HERE, pathlib.Path(scratch, "here")), (arguments.beside, pathlib.Path(scratch, "beside"))
            first, *later = ([timed(name, *side) for side in sides] for _ in range(1 + arguments.rounds))
        for cache, (ours, theirs) in ("empty", first), ("filled", map(statistics.median, zip(*later, strict=True))):
            print(f"| `{name}` | {cache} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)


if __name__ == "__main__":
    main()
