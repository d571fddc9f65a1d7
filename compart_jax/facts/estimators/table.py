"""A user's table of doses and accuracies: a row a fact, with dose_NAME for each language and accuracy_NAME for some."""

import math
import re
from typing import Any

import numpy as np

from compart_jax.errors import UserError
from compart_jax.io import storage
from compart_jax.text.readers import small_files

_DOSE = re.compile(r"dose_(.+)")
# A spreadsheet's last row may sum up the others.
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}([, '\u00a0\u202f]\d{3})+")


def read(path: storage.PathLike) -> tuple[list[str], np.ndarray, dict[str, np.ndarray]]:
    """The languages, the doses [F, N], and the accuracy [F] in each language that has one."""
    rows = list(small_files.records(path, "dose_.+"))
    while rows and any(_TOTAL.fullmatch(str(cell).strip()) for cell in rows[-1][1].values()):
        rows.pop()
    columns = list(dict.fromkeys(key for _, record in rows for key in record))
    doses = {found[1].upper(): key for key in columns if (found := _DOSE.fullmatch(key))}
    scores = {name: key for name in doses if (key := f"accuracy_{name.lower()}") in columns}
    if not scores and "accuracy" in columns and doses:
        scores = {"A" if "A" in doses else next(iter(doses)): "accuracy"}
    if len(doses) < 2 or not scores:
        raise UserError(
            f"{path} needs columns such as dose_A, dose_B and accuracy_A. It has: {', '.join(columns)[:200] or 'none'}."
        )
    table = np.array([[_dose(where, record, key) for key in doses.values()] for where, record in rows])
    accuracies = {name: np.array([_accuracy(*row, key) for row in rows]) for name, key in scores.items()}
    return list(doses), table, {name: each / 100 if each.max() > 1 else each for name, each in accuracies.items()}


def _dose(where: str, record: dict[str, Any], key: str) -> float:
    text = str(record.get(key, "")).strip()
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", text):
        raise UserError(f"{where}: {key} is {text}, where the point may or may not part thousands. Write digits only.")
    return _number(where, key, re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text, math.inf)


def _accuracy(where: str, record: dict[str, Any], key: str) -> float:
    text = str(record.get(key, "")).strip().lower()
    text = {"true": "1", "false": "0"}.get(text, text)
    return _number(where, key, text.rstrip("% "), 100) / (100 if text.endswith("%") else 1)


def _number(where: str, key: str, text: str, most: float) -> float:
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not (math.isfinite(number) and 0 <= number <= most):
        kind = "a number of 0 or more" if math.isinf(most) else "a fraction or a percentage"
        raise UserError(f"{where}: {key} is '{text[:40]}', not {kind}. Correct it, or remove the row.")
    return number
