"""Asks every question once training has ended: multiple choice by log-likelihood, and exact match when decoding."""

from typing import Any

import numpy as np

from compart_jax.facts import packing, summary, wording
from compart_jax.facts.study import Question, Study, language_name
from compart_jax.hooks import Metric, Params, Rows, Setting
from compart_jax.io import records
from compart_jax.metrics import scoring
from compart_jax.metrics.decoding import Greedy
from compart_jax.text.tokenizers import Tokenizer, common_length


class Quiz(Metric):
    def __init__(self, setting: Setting, study: Study, tokenizer: Tokenizer) -> None:
        super().__init__(setting)
        self._study, self._tokenizer = study, tokenizer
        questions, context = study.questions, setting.config.model.context
        prompts = packing.encode(tokenizer, [each.prompt for each in questions], context)
        texts = iter(packing.encode(tokenizer, [q.prompt + end for q in questions for end in q.completions], context))
        self._options = [[next(texts) for _ in question.completions] for question in questions]
        # Every option is scored from one index on: the first token that some completion changes or adds.
        self._starts = np.array(
            [min(common_length(ids, each) for each in own) for ids, own in zip(prompts, self._options, strict=True)]
        )
        # The character after the answer shows whether its last word goes on. Outside ASCII it may take three tokens.
        self._beyond = np.array([1 if each.completions[0].isascii() else 3 for each in questions])
        self._length = min(context, int(self._beyond.max()) + max(len(ids) for own in self._options for ids in own))

    def conclude(self, params: Params) -> tuple[dict[str, Any], dict[str, bytes]]:
        scored = zip(self._study.questions, self._log_likelihoods(params), self._continuations(params), strict=True)
        answers = [self._answer(*each) for each in scored]
        return summary.summarise(answers), {records.ANSWERS: records.as_lines(answers)}

    def _rows(self, encoded: list[np.ndarray], questions: list[int]) -> Rows:
        tokens = packing.stack(encoded, self._length, self._tokenizer.end_of_document)
        languages = np.array([self._study.questions[index].language for index in questions], np.int32)
        return Rows(tokens, np.repeat(languages[:, None] % self.setting.config.compartments, self._length, axis=1))

    def _log_likelihoods(self, params: Params) -> list[list[float]]:
        """Of each option of each question that has several."""
        asked = [(index, ids) for index, own in enumerate(self._options) if len(own) > 1 for ids in own]
        found: list[list[float]] = [[] for _ in self._options]
        if asked:
            rows = self._rows([ids for _, ids in asked], [index for index, _ in asked])
            for (index, ids), losses in zip(asked, scoring.Scorer(self.setting)(params, rows), strict=True):
                found[index].append(-float(losses[self._starts[index] - 1 : len(ids) - 1].sum()))
        return found

    def _continuations(self, params: Params) -> list[str]:
        """Each prompt with what follows it, up to the end of the document."""
        prompts = [own[0][:start] for own, start in zip(self._options, self._starts, strict=True)]
        stops = np.minimum([len(own[0]) for own in self._options] + self._beyond, self._length)
        rows = self._rows(prompts, list(range(len(prompts))))
        end, texts = self._tokenizer.end_of_document, []
        for ids in Greedy(self.setting)(params, rows, self._starts, stops)[:, 1:].tolist():
            texts.append(self._tokenizer.decode(ids[: [*ids, end].index(end)]))
        return texts

    def _answer(self, question: Question, log_likelihoods: list[float], continued: str) -> records.Record:
        # Through the tokenizer and back, in case it changes text.
        wanted = self._tokenizer.decode(self._tokenizer.encode(question.prompt + question.completions[0]))
        goes_on = wording.goes_on(wanted, continued[len(wanted) :])
        answer = {
            "format_version": records.FORMAT_VERSION,
            "fact": self._study.names[question.fact],
            "doses": self._study.doses_FxN[question.fact].tolist(),
            "language": language_name(question.language),
            "prompt": question.prompt,
            "completions": question.completions,
            "decoded": continued.removeprefix(question.prompt),
            "exact_match": float(continued.startswith(wanted) and not goes_on),
        }
        if not log_likelihoods:
            return answer
        per_character = np.divide(log_likelihoods, [len(completion) for completion in question.completions])
        scores = {"accuracy": _credit(np.array(log_likelihoods)), "accuracy_normalised": _credit(per_character)}
        return answer | {"log_likelihoods": log_likelihoods} | scores


def _credit(scores: np.ndarray) -> float:
    """The right option comes first, so a tie must not go to it whole."""
    return float((scores[0] == scores.max()) / np.sum(scores == scores.max()))


def metric(setting: Setting) -> Metric | None:
    study, tokenizer = setting.data.study, setting.data.tokenizer
    return Quiz(setting, study, tokenizer) if study and tokenizer else None
