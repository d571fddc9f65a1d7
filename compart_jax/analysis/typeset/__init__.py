"""The tables of a report, for its page and as LaTeX or Markdown."""

from compart_jax.analysis.results import Results
from compart_jax.analysis.typeset import contents, latex, markdown
from compart_jax.errors import UserError, suggest

_FORMATS = {"markdown": markdown.render, "latex": latex.render}


def table(results: Results, name: str = "results", format: str = "markdown") -> str | None:
    """One of the report's tables as `markdown` or `latex`. It is None where the results hold nothing for it."""
    for kind, given, choices in (("table", name, contents.TABLES), ("format", format, _FORMATS)):
        if given not in choices:
            raise UserError(f"There is no {kind} '{given}'. {suggest(given, choices)}")
    found = contents.build(results, name)
    return _FORMATS[format](found) if found.rows else None
