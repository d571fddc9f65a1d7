"""The table of keys in docs/config.md, from the comments of the default config and the packaged specs.

python -m tests.config.reference   writes it into the page.
"""

import pathlib
import re

from compart_jax import config
from compart_jax.config import defaults, registry
from compart_jax.config.sections import flatten

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "config.md"
HEADER = "| Key | Default | Meaning |\n|---|---|---|\n"


def meanings():
    comments = re.findall(r"^    (\w+)\.(\w+) = .*  # (.*)$", pathlib.Path(defaults.__file__).read_text(), re.M)
    prefixes = {"config": "", "evaluation": "eval."}
    core = {prefixes.get(section, f"{section}.") + leaf: text for section, leaf, text in comments}
    return core | {name: key.meaning for name, key in registry.catalog().keys.items()}


def table():
    values = flatten(config.default())
    return HEADER + "".join(f"| `{key}` | `{values[key]!r}` | {text} |\n" for key, text in meanings().items())


if __name__ == "__main__":
    PAGE.write_text(re.sub(re.escape(HEADER) + r"(\|.*\n)*", lambda _: table(), PAGE.read_text()))
