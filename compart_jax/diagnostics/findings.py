"""The self-check's findings as lines for a terminal."""

from typing import Any


def line(name: str, found: dict[str, Any]) -> str:
    verdict = "ok" if found["ok"] else "absent" if "refusal" in found else "FAILED"
    return f"{name:<15}{verdict:<8}{_details(name, found)}"


def _details(name: str, found: dict[str, Any]) -> str:
    if name == "devices":
        mesh = ", ".join(f"{axis} {size}" for axis, size in found["mesh"].items())
        return f"{found['count']} x {found['kind']} on {found['hosts']} host{'s' * (found['hosts'] > 1)} ({mesh})"
    if name == "collective":
        return f"{found['bytes'] / 2**20:.0f} MiB summed over all devices in {found['seconds'] * 1e3:.3g} ms"
    if "shortage" in found:
        return found["shortage"]
    if name == "training":
        share = f", {found['share_of_peak']:.1%} MFU" if found["share_of_peak"] else ""
        speed = f"{found['tokens_per_second']:,.0f} tokens a second{share}"
        speed += f", with the {found['kernel']} kernel"
        return speed if found["ok"] else "the loss or its gradient is not finite"
    if name == "attention":
        return f"{found['method']}, relative error {found['error']:.0e}"
    if name == "checkpoint":
        times = f"written in {found['write_seconds']:.1f} s and read in {found['read_seconds']:.1f} s"
        return f"{found['bytes'] / 2**20:,.1f} MiB {times}{'' if found['ok'] else ', but it came back changed'}"
    if "refusal" in found:
        return f"it does not run here: {found['refusal']}"
    errors = f"relative error {found['loss_error']:.0e} in the loss, {found['gradient_error']:.0e} in its gradient"
    speed = f"{found['seconds'] * 1e3:,.1f} ms for {found['positions']:,} positions"
    return f"{errors}; {speed}{' (interpreted)' if found['interpreted'] else ''}"
