"""Every call to gcloud."""

import contextlib
import dataclasses
import hashlib
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import worker
from messages import Failure, UserError

_OWNER_LABEL = "compart-jax-owner"
_LAUNCH_LABEL = "compart-jax-launch"
_TIMEOUT_SECONDS = 900
_SSH_OPTIONS = ("-oConnectTimeout=15", "-oServerAliveInterval=15")
# From 443 to at least 588, `ssh --output-directory` writes into the folder "None", whichever it is given.
_OUTPUT_FOLDER = "None"

Report = dict[str, Any]


class GcloudError(Failure):
    """gcloud failed, perhaps only for the moment."""


@dataclasses.dataclass(frozen=True)
class Request:
    """A queued resource. Its one TPU has the same name."""

    name: str
    accelerator_type: str
    is_spot: bool
    state: str
    ended_by_user: bool
    error: str
    owner: str | None
    launch: str | None


def run(command: Sequence[str], cwd: str | None = None) -> str:
    # In a session of its own, gcloud does not get the terminal's Ctrl-C, and its ssh children can be ended with it.
    with subprocess.Popen(
        command,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output, errors = process.communicate(timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise GcloudError(f"gcloud did not answer in {_TIMEOUT_SECONDS} seconds.") from None
        finally:
            if process.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise GcloudError(_last_lines(errors) or f"gcloud exited with {process.returncode}.")
    return output


def _last_lines(text: str) -> str:
    """Without repeats, since gcloud says the same at each of its ten tries."""
    return "\n".join(list(dict.fromkeys(filter(None, text.splitlines())))[-12:])


def _run_for_json(command: Sequence[str]) -> Any:
    output = run([*command, "--format=json"])
    try:
        return json.loads(output)
    except ValueError:
        raise GcloudError(f"gcloud printed something other than JSON: {output[:200]!r}") from None


@dataclasses.dataclass(frozen=True)
class Cloud:
    """One zone. The project and the account are fixed, since gcloud's defaults may change during a long job."""

    zone: str
    project: str
    account: str

    @classmethod
    def signed_in(cls, zone: str, project: str | None) -> "Cloud":
        if not shutil.which("gcloud"):
            raise UserError("gcloud is not on the PATH. Install the Google Cloud CLI, then run `gcloud auth login`.")
        defaults = _run_for_json(["gcloud", "config", "list"]).get("core", {})
        if not defaults.get("account"):
            raise UserError("gcloud has no active account. Run `gcloud auth login`.")
        if not (project := project or defaults.get("project")):
            raise UserError("No project is chosen. Pass --project=ID, or run `gcloud config set project ID`.")
        return cls(zone, project, defaults["account"])

    @property
    def owner(self) -> str:
        """The account, in the few characters that a label allows."""
        return hashlib.sha256(self.account.encode()).hexdigest()[:16]

    def _gcloud(self, *words: str) -> list[str]:
        return ["gcloud", *words, f"--project={self.project}", f"--account={self.account}", "--quiet"]

    def _tpus(self, *words: str) -> list[str]:
        return self._gcloud("compute", "tpus", *words, f"--zone={self.zone}")

    def create_command(self, name: str, launch: str, flags: Sequence[str]) -> list[str]:
        labels = f"--labels={_OWNER_LABEL}={self.owner},{_LAUNCH_LABEL}={launch}"
        return self._tpus("queued-resources", "create", name, f"--node-id={name}", *flags, labels)

    def delete_command(self, name: str) -> list[str]:
        return self._tpus("queued-resources", "delete", name, "--force")

    def upload_command(self, name: str, files: Sequence[Path]) -> list[str]:
        options = [f"--scp-flag={option}" for option in _SSH_OPTIONS]
        return self._tpus("tpu-vm", "scp", *map(str, files), f"{name}:", "--worker=all", *options)

    def worker_command(self, name: str, words: Sequence[str], workers: str = "all") -> list[str]:
        """`words` are the launcher's own. What the user typed travels in a file, and meets no shell."""
        script = f"python3 {worker.SCRIPT} {' '.join(words)}"
        shell = f"if test -f {worker.SCRIPT}; then {script}; else echo {worker.REPORT_MARK}{{}}; fi"
        options = [f"--ssh-flag={option}" for option in _SSH_OPTIONS]
        return self._tpus("tpu-vm", "ssh", name, f"--worker={workers}", f"--command={shell}", *options)

    def requests(self) -> dict[str, Request]:
        # A list, unlike `describe`, tells "there is none" from "gcloud failed" without reading error messages.
        found = {}
        for item in _run_for_json(self._tpus("queued-resources", "list")):
            node = (item.get("tpu", {}).get("nodeSpec") or [{}])[0].get("node", {})
            name, state, labels = item["name"].rpartition("/")[2], item.get("state", {}), node.get("labels", {})
            found[name] = Request(
                name=name,
                accelerator_type=node.get("acceleratorType", ""),
                is_spot="spot" in item,
                state=state.get("state", "CREATING"),
                ended_by_user=state.get("stateInitiator") == "USER",
                error=state.get("failedData", {}).get("error", {}).get("message", "no reason given"),
                owner=labels.get(_OWNER_LABEL),
                launch=labels.get(_LAUNCH_LABEL),
            )
        return found

    def own_request(self, name: str) -> Request | None:
        request = self.requests().get(name)
        if request and request.owner != self.owner:
            raise UserError(
                f"{name} exists in {self.zone}, but the launcher did not make it for {self.account}, "
                "so it leaves it alone. Use another name."
            )
        return request

    def node(self, name: str) -> tuple[str, int]:
        """The TPU's state and its number of hosts."""
        node = _run_for_json(self._tpus("tpu-vm", "describe", name))
        return node.get("state", ""), len(node.get("networkEndpoints", ()))

    def reports(self, name: str, hosts: int, words: Sequence[str]) -> tuple[list[Report | None], str]:
        """Runs `worker.py` everywhere. Gives None for a host that did not answer, and then what went wrong."""
        reports: list[Report | None] = [None] * hosts
        from_gcloud = from_ssh = ""
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _OUTPUT_FOLDER).mkdir()
            try:
                run([*self.worker_command(name, words), f"--output-directory={_OUTPUT_FOLDER}"], cwd=folder)
            except GcloudError as error:
                from_gcloud = str(error)
            for index in range(hosts):
                with contextlib.suppress(OSError, ValueError):
                    output = Path(folder, _OUTPUT_FOLDER, f"{index}.log").read_text(errors="replace")
                    _, mark, report = output.partition(worker.REPORT_MARK)
                    if not mark:
                        from_ssh = _last_lines(output) or from_ssh
                    reports[index] = json.loads(report.partition("\n")[0])
        silent = [index for index, report in enumerate(reports) if report is None]
        return reports, f"No answer from worker(s) {silent}.\n{from_gcloud}\n{from_ssh}".strip() if silent else ""

    def lacks_bucket(self, bucket: str) -> bool:
        try:
            run(self._gcloud("storage", "buckets", "describe", f"gs://{bucket}"))
        except GcloudError as error:
            # Any other refusal proves nothing: the TPU's service account may have rights that the user lacks.
            return "not found: 404" in str(error)
        return False


def check_ssh_key(is_pod: bool) -> None:
    """Finds out now, and not on a TPU that is being paid for, whether gcloud can use its key unattended."""
    if not (shutil.which("ssh-add") and shutil.which("ssh-keygen")):
        raise UserError("ssh-add or ssh-keygen is not on the PATH. Install the OpenSSH client.")
    key = Path.home() / ".ssh/google_compute_engine"
    agent = subprocess.run(["ssh-add", "-L"], capture_output=True, text=True)
    with contextlib.suppress(OSError, IndexError):
        if key.with_suffix(".pub").read_text().split()[1] in agent.stdout:
            return
    cure = f"ssh-add {key}" if key.exists() else f"ssh-keygen -t rsa -f {key} && ssh-add {key}"
    if is_pod and agent.returncode == 0:
        raise UserError(f"gcloud will not copy files to a pod while ssh-agent lacks its key. Run: {cure}")
    if key.exists() and subprocess.run(["ssh-keygen", "-y", "-P", "", "-f", key], capture_output=True).returncode:
        raise UserError(f"gcloud's ssh key has a passphrase, and the launcher cannot type it. Run: {cure}")
