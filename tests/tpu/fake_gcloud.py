"""A stand-in for gcloud. Each TPU host is a folder, in which ssh commands really run.

The executable is a shell script that hands its arguments to a thread of the test, which saves starting Python
hundreds of times. `faults` are used up one at a time, under the name of a gcloud verb or "while running".
"""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import subprocess
import threading
import traceback

SCRIPT = r"""
printf '%s\0' "$PWD" "$@" > "$FAKE_CLOUD/call.$$"
echo $$ $PPID > "$FAKE_CLOUD/calls"
while read -r caller status text && test "$caller" != $$; do :; done < "$FAKE_CLOUD/replies"
if test "$status" = 0; then printf '%b' "$text"; else printf '%b' "$text" >&2; fi
exit "$status"
"""

# From the synopses in Google's reference for the generally available commands: (required, optional).
WIDE = {"project", "account", "quiet", "format"}
FLAGS = {
    "config list": (set(), set()),
    "storage buckets describe": (set(), set()),
    "compute tpus queued-resources create": (
        {"zone", "runtime-version", "accelerator-type", "node-id", "valid-until-duration"},
        {"labels", "spot", "reserved", "service-account"},
    ),
    "compute tpus queued-resources list": ({"zone"}, set()),
    "compute tpus queued-resources delete": ({"zone"}, {"force"}),
    "compute tpus tpu-vm describe": ({"zone"}, set()),
    "compute tpus tpu-vm scp": ({"zone"}, {"worker", "scp-flag"}),
    "compute tpus tpu-vm ssh": ({"zone"}, {"worker", "command", "output-directory", "ssh-flag"}),
}


class Refusal(Exception):
    pass


def kill_task(home):
    """Ends what the launcher started on the host whose home folder this is."""
    folder = home / "compart_jax_launcher"
    try:
        with (folder / "task.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(json.loads((folder / "state.json").read_text())["process_group"], signal.SIGKILL)
    except FileNotFoundError:
        pass


class FakeCloud:
    def __init__(self, root, environment):
        self.root, self.environment = root, environment
        self.defaults = {"account": "ada@example.com", "project": "lab"}
        self.requests, self.faults, self.calls, self.bugs = {}, {}, [], []
        for name in ("calls", "replies"):
            os.mkfifo(root / name)
        self.thread = threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def close(self):
        (self.root / "calls").write_text("\n")
        self.thread.join()
        for hosts in list(self.root.glob("hosts/*")):
            self.power_off(hosts.name)

    def serve(self):
        with (
            open(os.open(self.root / "calls", os.O_RDWR)) as calls,
            open(os.open(self.root / "replies", os.O_RDWR), "w") as replies,
        ):
            while process_ids := calls.readline().split():
                caller, self.launcher = map(int, process_ids)
                try:
                    self.directory, *argv = (self.root / f"call.{caller}").read_text().split("\0")[:-1]
                    status, text = 0, self.answer(argv) or ""
                except Refusal as refusal:
                    status, text = 1, f"ERROR: {refusal}"
                except Exception:
                    self.bugs.append(traceback.format_exc())
                    os.kill(self.launcher, signal.SIGKILL)
                    status, text = 1, ""
                print(caller, status, text.replace("\\", "\\\\").replace("\n", "\\n"), file=replies, flush=True)

    def next_fault(self, kind):
        return (self.faults.get(kind) or [None]).pop(0)

    def answer(self, argv):
        self.calls.append(argv)
        words = [word for word in argv if not word.startswith("--")]
        command = next(command for command in FLAGS if " ".join(words).startswith(command))
        words = words[len(command.split()) :]
        flags = dict(word[2:].partition("=")[::2] for word in argv if word.startswith("--"))
        required, optional = FLAGS[command]
        assert required <= set(flags) <= required | optional | WIDE, argv
        if command == "config list":
            return json.dumps({"core": self.defaults})
        if command.startswith("storage"):
            if words != ["gs://bucket"]:
                raise Refusal(f"(gcloud.storage.buckets.describe) {words[0]} not found: 404.")
            return "name: bucket"
        verb = command.split()[-1]
        fault = self.next_fault(verb)
        if fault == "interrupt":
            os.kill(self.launcher, signal.SIGINT)
        if verb == "list":
            return self.list_requests(fault)
        name = words[-1].rstrip(":")
        if verb == "create":
            return self.create(name, flags, fault)
        if fault:
            raise Refusal(fault)
        if verb == "delete":
            assert {"force", "quiet"} <= set(flags)
            self.power_off(name)
            del self.requests[name]
            return ""
        if self.requests[name]["state"]["state"] != "ACTIVE":
            raise Refusal("NOT_FOUND")
        if verb == "describe":
            return json.dumps({"state": "READY", "networkEndpoints": [{} for _ in self.homes(name, "all")]})
        if verb == "ssh":
            return self.ssh(name, flags)
        for home in self.homes(name, flags.get("worker", "0")):
            for source in words[:-1]:
                shutil.copy(source, home)
        return ""

    def homes(self, name, worker):
        return sorted(self.root.glob(f"hosts/{name}/{'*' if worker == 'all' else worker}"))

    def power_off(self, name):
        for home in self.homes(name, "all"):
            kill_task(home)
        shutil.rmtree(self.root / "hosts" / name, ignore_errors=True)

    def create(self, name, flags, fault):
        if fault == "quota":
            raise Refusal("Quota exhausted")
        labels = dict(pair.split("=") for pair in flags["labels"].split(","))
        if fault == "name taken":
            labels["compart-jax-launch"] = "another"
        node = {"acceleratorType": flags["accelerator-type"], "labels": labels}
        assert name not in self.requests
        self.requests[name] = {
            "name": f"projects/{flags['project']}/locations/{flags['zone']}/queuedResources/{name}",
            "tpu": {"nodeSpec": [{"nodeId": flags["node-id"], "node": node}]},
            "state": {"state": "ACTIVE"},
        } | ({"spot": {}} if "spot" in flags else {})
        for index in range(max(1, int(flags["accelerator-type"].split("-")[1]) // 8)):
            (self.root / f"hosts/{name}/{index}").mkdir(parents=True)
        if fault in ("name taken", "answer lost"):
            raise Refusal(fault)

    def list_requests(self, fault):
        if fault == "offline":
            raise Refusal("Network is unreachable")
        changes = {"state": {"state": fault, "failedData": {"error": {"message": "No capacity"}}}} if fault else {}
        return json.dumps([request | changes for request in self.requests.values()])

    def ssh(self, name, flags):
        started = self.root / "started"
        fault = None
        if "worker.py job" in flags["command"] and started.exists():
            if not self.faults.get("while running"):
                (self.root / "gate").touch()
            fault = self.next_fault("while running")
        if fault in ("preempt", "user deletes"):
            self.power_off(name)
            started.unlink()
            initiator = "SERVICE" if fault == "preempt" else "USER"
            self.requests[name]["state"] = {"state": "SUSPENDED", "stateInitiator": initiator}
            raise Refusal("Connection closed")
        if fault == "silence":
            raise Refusal("Connection timed out")
        if fault and fault.startswith("SIG"):
            os.kill(self.launcher, getattr(signal, fault))
            return ""
        sessions = {
            home.name: subprocess.Popen(
                ["/bin/sh", "-c", flags["command"]],
                cwd=home,
                env=self.environment | {"HOME": str(home)},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
            for home in self.homes(name, flags.get("worker", "0"))
        }
        # Like ssh, this waits for whatever holds the streams, then hangs up on whatever stayed in the session.
        outputs = {index: session.communicate(timeout=60)[0] for index, session in sessions.items()}
        for session in sessions.values():
            assert session.returncode == 0, outputs
            with contextlib.suppress(ProcessLookupError):
                os.killpg(session.pid, signal.SIGHUP)
        if fault == "drop":
            raise Refusal("Connection reset")
        if "output-directory" not in flags:
            return "".join(outputs.values())
        for index, output in outputs.items():
            assert os.path.isdir(os.path.join(self.directory, flags["output-directory"]))
            with open(f"{self.directory}/None/{index}.log", "w") as file:  # As the real one does.
                file.write("Warning: Permanently added a host key.\n" + output)
        return ""
