"""Asks a model the questions of a facts file, and scores it as a run with facts is scored."""

import numpy as np

from compart_jax.errors import UserError
from compart_jax.facts import consistency, summary
from compart_jax.facts.grading import QuestionSet
from compart_jax.facts.study import Question
from compart_jax.io import records
from compart_jax.trained import Model


def ask(
    model: Model, names: list[str], questions: list[Question], sides: tuple[int, int]
) -> tuple[records.Record, list[records.Record]]:
    """The scores in each language with RankC between the two, and each answer."""
    if model.tokenizer is None or model.start_id is None:
        raise UserError(f"{model.name} names no bos_token_id or eos_token_id, so a question cannot start a document.")
    scores: records.Record = {}
    answers: list[records.Record] = []
    for language in sorted({question.language for question in questions}):
        own = [question for question in questions if question.language == language]
        asked = QuestionSet(own, model.tokenizer, model.context, model.start_id)
        losses = model.score_batch([ids for _, ids in asked.options], sides[language])
        prompts = [prompt.tolist() for prompt in asked.prompts]
        added = model.continue_ids(prompts, (asked.stops - list(map(len, prompts))).tolist(), sides[language])
        given = asked.answers(losses, [prompt + more for prompt, more in zip(prompts, added, strict=True)])
        for question, answer in zip(own, given, strict=True):
            answers.append({"format_version": records.FORMAT_VERSION, "fact": names[question.fact], **answer})
        chances = [1 / len(question.completions) for question in own if len(question.completions) > 1]
        scores[given[0]["language"]] = {"questions": len(own), "chance": _mean(chances)} | {
            score: _mean([answer[score] for answer in given if score in answer]) for score in summary.SCORES
        }
    # No dose is known, so RankC has no groups by dose.
    for pair in consistency.summarise([answer | {"doses": (0, 0)} for answer in answers]).values():
        scores["rankc"] = {"all": pair["all"], "chance": pair["chance"]}
    return scores, answers


def _mean(values: list[float]) -> float | None:
    return float(np.mean(values)) if values else None
