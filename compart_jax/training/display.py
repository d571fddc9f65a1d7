"""What a run shows on the screen."""

import io
import sys
from collections.abc import Mapping
from typing import Any

import tqdm
from ml_collections import ConfigDict

from compart_jax.config.spec import Measure
from compart_jax.data.markov import MarkovChain
from compart_jax.data.sources import Source, Text
from compart_jax.facts.summary import fact_lines
from compart_jax.io import machine, records, screen
from compart_jax.io.screen import log
from compart_jax.setting import Setting
from compart_jax.training.input_pipeline import Batches


def count(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:.0f}"


def _describe(source: Source, name: str, config: ConfigDict) -> str:
    if isinstance(source, MarkovChain):
        return f"a Markov chain, whose own loss is {source.loss(source.validation(config.eval.rows)):.4f}"
    if not isinstance(source, Text):
        return f"{name} noise"
    invented = {"facts": "the toy world of facts", "people": "invented biographies"}
    builtin = invented.get(config.data.builtin, "Python's standard library")
    names = {"corpus": config.data.path or builtin, "generated": "a generated language"}
    tokens = count(source.epoch_rows * config.model.context)
    each = " a compartment" if config.data.documents == "disjoint" else ""
    return f"{names.get(name, name)}, {tokens} tokens{each}, fingerprint {source.corpus.fingerprint[:12]}"


class _Lines(io.TextIOBase):
    """Gives a log file each state of the bar as a line, where a terminal would draw over the last."""

    def write(self, text: str) -> int:
        if "tokens/s" in text:
            print(text.strip(), file=sys.stderr, flush=True)
        return len(text)


class Display:
    def __init__(self, measures: Mapping[str, Measure]) -> None:
        self.measures = measures
        self.warnings: list[str] = []  # Of the run itself, which its summary keeps.
        self._bar: Any = None

    def introduce(self, setting: Setting, run: records.Record, interventions: list[str], batches: Batches) -> None:
        config, devices = setting.config, run["devices"]
        log.info(
            f"  model    {config.model.size}, {count(run['parameters'])} parameters, {run['dtype']}, "
            f"c = {config.compartments}, V = {config.data.vocab_size:,}"
            + (f", with {' and '.join(interventions)}" if interventions else "")
        )
        log.info(
            f"  training {config.train.steps:,} steps of {config.train.batch_size} x {config.model.context} tokens "
            f"({count(config.train.steps * run['tokens_per_step'])}), {run['loss']} loss, seed {config.seed}"
        )
        mesh = ", ".join(f"{axis} {size}" for axis, size in devices["mesh"].items())
        usual = (run["attention"], run["kernel"]) == ("plain", "xla")
        kernels = "" if usual else f", {run['attention']} attention, loss kernel {run['kernel']}"
        log.info(f"  devices  {devices['count']} x {devices['kind']} ({mesh}){kernels}")
        named = dict(zip(setting.data.sources, config.data.sources, strict=True))
        for line in dict.fromkeys(_describe(source, name, config) for source, name in named.items()):
            log.info(f"  data     {line}")
        for heading, line in setting.data.lines():
            log.info(f"  {heading:<9}{line}")
        if run["dtype"] != config.model.dtype:
            self.warnings.append(
                f"this {setting.device.platform.upper()} has no {config.model.dtype}, so matmuls are {run['dtype']}."
            )
        self.warnings += setting.data.notes
        passes = {named[source]: epochs for source, epochs in batches.epochs(config.train.steps).items() if epochs > 1}
        for name, epochs in passes.items():
            which = f" ({name})" if len(set(named.values())) > 1 else ""
            self.warnings.append(f"this run repeats its data{which}: it reads the training text {epochs:.2f} times.")
        for text in self.warnings:
            log.warning(text)

    def open_bar(self, start: int, last: int) -> None:
        if not screen.is_on() or start == last:
            return
        live = machine.can_redraw()
        self._bar = tqdm.tqdm(
            initial=start,
            total=last,
            file=sys.stderr if live else _Lines(),
            mininterval=0.5 if live else 30,
            maxinterval=60,
            smoothing=0,
            dynamic_ncols=live,
            leave=False,
            bar_format="{percentage:3.0f}%|{bar}| {n}/{total}{postfix}, {remaining} left",
        )

    def advance(self, steps: int, loss: float | None, tokens_per_second: float | None) -> None:
        if self._bar is None:
            return
        if loss is not None and tokens_per_second:
            self._bar.set_postfix_str(f"loss {loss:.3f}, {count(tokens_per_second)} tokens/s", refresh=False)
        self._bar.update(steps)

    def close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def evaluation(self, step: int, measured: records.Record) -> None:
        names = ["val_loss", *records.measure_names(measured)]
        log.info(f"step {step:>7,}" + "".join(f"  {name} {measured[name]:.4f}" for name in names))

    def conclude(self, summary: records.Record) -> None:
        for text in summary.get(records.WARNINGS, ()):
            if text not in self.warnings:
                log.warning(text)
        losses = summary["val_loss_by_compartment"]
        bits = summary.get("bits_per_byte_by_compartment")
        log.info("\ncompartment  val loss" + ("  bits/byte" if bits else ""))
        for index, loss in enumerate(losses):
            log.info(f"{index:>11}  {loss:8.4f}" + (f"  {bits[index]:9.4f}" if bits and bits[index] else ""))
        log.info(f"{'mean':>11}  {summary['val_loss']:8.4f}\n")
        named = {name: measure.axis or measure.label for name, measure in self.measures.items()}
        named |= {name: named.get(name, name) for name in summary.get(records.OTHER_MEASURES, ())}
        for name, label in named.items():
            if summary.get(name) is not None:
                log.info(f"{label:<27}  {summary[name]:.4f}")
        for line in fact_lines(summary):
            log.info(line)
        if summary["tokens_per_second"]:
            share = f" ({summary['share_of_peak']:.0%} MFU)" if "share_of_peak" in summary else ""
            log.info(f"tokens a second              {summary['tokens_per_second']:,.0f}{share}")
