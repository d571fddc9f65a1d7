"""Notes for values that follow from how the compartments are made, and so say less than they seem to."""

import math

from compart_jax.analysis.runs import Condition


def of_loss(condition: Condition) -> str:
    count = condition["compartments"]
    if condition["vocab.offset"] and not condition["vocab.shared_mass"] and _shares_all_of(condition, "head"):
        return f"the loss includes ln {count} = {math.log(count):.2f}, since a token's copies have one logit"
    return ""


def of_cosine(condition: Condition) -> str:
    same_ids = not condition["vocab.offset"] or condition["vocab.shared_mass"] == 1
    if (same_ids or _shares_all_of(condition, "input")) and not condition["model.compartment_vectors"]:
        return "1 by construction, since a text has the same input in every compartment"
    return ""


def _shares_all_of(condition: Condition, table: str) -> bool:
    width = condition["model.width"]
    shared = round(condition["soft_mapping.share"] * width)
    return shared == width and condition["soft_mapping.tables"] in (table, "both")
