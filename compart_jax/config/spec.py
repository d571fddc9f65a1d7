"""How an intervention or a metric declares its config keys, its labels and its measures. See docs/plugins.md."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from compart_jax.errors import UserError, suggest


@dataclasses.dataclass(frozen=True)
class Key:
    default: Any  # A type, such as `int`, stands for a key of that type which is unset.
    meaning: str = ""
    _: dataclasses.KW_ONLY
    least: float | None = None
    above: float | None = None
    most: float | None = None
    choices: Sequence[str] = ()
    by_scale: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # The default at these scales.
    layer: bool = False  # It numbers a layer from 0, and follows `eval.block` while unset.
    always_in_name: bool = False  # Such a layer enters the hash in a folder's name even where it follows.
    only_with: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # It acts only beside these values.
    label: str = ""  # In legends and tables, as in "n = {}".
    axis: str = ""  # In a figure along this key.

    @property
    def value(self) -> Any:
        return None if isinstance(self.default, type) else self.default

    def check(self, name: str, value: Any) -> None:
        if value is None:
            if self.value is not None:
                raise UserError(f"{name} cannot be unset.")
        elif self.choices and value not in self.choices:
            raise UserError(f"{name} cannot be '{value}'. {suggest(value, self.choices)}")
        elif (self.least, self.most) == (0, 1) and not 0 <= value <= 1:
            raise UserError(f"{name} must lie between 0 and 1, not {value}.")
        elif self.least is not None and value < self.least:
            raise UserError(f"{name} must be at least {self.least}, not {value}.")
        elif self.above is not None and value <= self.above:
            raise UserError(f"{name} must be above {self.above}, not {value}.")
        elif self.most is not None and value > self.most:
            raise UserError(f"{name} must be at most {self.most:,}, not {value:,}.")


@dataclasses.dataclass(frozen=True)
class Measure:
    """How one number of a metric is shown on the screen, in a run's plot and in the report."""

    label: str
    form: str = "{:z.3f}"
    _: dataclasses.KW_ONLY
    axis: str = ""  # Unset is the label.
    caption: str = ""


@dataclasses.dataclass(frozen=True)
class Spec:
    """A file's `SPEC`. Its two functions take the file's own config section, and then the whole config."""

    keys: Mapping[str, Key] = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    switch: str = ""  # The key that turns the intervention on. At 0, false or "", the run is the plain one.
    section: str = ""  # Where the keys go. Unset is a section named after the file.
    word: str = ""  # In a folder's name, as in "soft{:g}". Unset is the file's name and the switch's value.
    order: int = 100  # Among the words of a name or a label.
    label_after_training: str = ""  # Replaces the switch's label where the run starts from trained weights.
    between_compartments: bool = False  # It is refused at c = 1, where a sweep turns it off instead.
    staged: bool = False  # It ends at `stages.mixed_steps`.
    fills_compartments: bool = False  # It initializes the others from compartment 0, so c = 1 weights may be loaded.
    measures: Mapping[str, Measure] = dataclasses.field(default_factory=dict)  # By the names that its metric gives.
    check: Callable[[ConfigDict, ConfigDict], None] | None = None  # Raises `UserError`. Called only while it is on.
    # For the report: a note under the name of each measure that it distorts, and the share of `repeated_text`.
    describe: Callable[[ConfigDict, ConfigDict], dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        if self.switch and self.switch not in self.keys:
            raise UserError(f"The switch '{self.switch}' is none of the keys. {suggest(self.switch, self.keys)}")
        if self.switch and self.keys[self.switch].value:
            raise UserError(f"The switch '{self.switch}' must be off by default. Turn it on in a config.")
