"""Questions as token ids, and the marks for a model's losses and greedy continuations. It runs no model itself."""

import re
from collections.abc import Sequence

import numpy as np

from compart_jax.facts import packing, wording
from compart_jax.facts.study import Question, language_name
from compart_jax.io.records import Record
from compart_jax.text.tokenizers import Tokenizer, common_length


class QuestionSet:
    """A model gives the losses of each of `options`, and continues each of `prompts` up to its length in `stops`."""

    def __init__(
        self, questions: Sequence[Question], tokenizer: Tokenizer, context: int, start_id: int, within: int = 0
    ) -> None:
        """With `within`, the answer is also looked for anywhere in that many tokens."""

        def encode(texts: list[tuple[Question, str]]) -> list[np.ndarray]:
            encoded = packing.encode(tokenizer, [question.prompt + end for question, end in texts], context)
            return [
                np.append(np.int32(start_id), ids[1:]) if question.opens_document else ids[1:]
                for (question, _), ids in zip(texts, encoded, strict=True)
            ]

        self._questions, self._tokenizer, self._within = questions, tokenizer, within
        texts = iter(encode([(question, end) for question in questions for end in question.completions]))
        options = [[next(texts) for _ in question.completions] for question in questions]
        # Every option is scored from one index on: the first token that some completion changes or adds.
        prompts = zip(encode([(question, "") for question in questions]), options, strict=True)
        self.prompts = [own[0][: min(common_length(ids, each) for each in own)] for ids, own in prompts]
        # With the number of its question, each option of each question that has several.
        self.options = [(index, ids) for index, own in enumerate(options) if len(own) > 1 for ids in own]
        # The character after the answer shows whether its last word goes on. Outside ASCII it may take three tokens.
        beyond = np.array([1 if question.completions[0].isascii() else 3 for question in questions])
        stops = np.maximum([len(own[0]) for own in options] + beyond, [len(ids) + within for ids in self.prompts])
        longest = int(beyond.max()) + max(len(ids) for own in options for ids in own)
        self.length = min(context, max(longest, int(stops.max())))
        self.stops = np.minimum(stops, self.length)

    def answers(self, losses: Sequence[np.ndarray], continued: Sequence[Sequence[int]]) -> list[Record]:
        """Loss i of an option is that of its token i + 1. `continued` has each prompt's ids and what follows them."""
        log_likelihoods: list[list[float]] = [[] for _ in self._questions]
        for (index, ids), own in zip(self.options, losses, strict=True):
            log_likelihoods[index].append(-float(own[len(self.prompts[index]) - 1 : len(ids) - 1].sum()))
        answers = [self._answer(*each) for each in zip(self._questions, log_likelihoods, continued, strict=True)]
        if not self._within:
            return answers
        found = map(self._contains, self._questions, self.prompts, continued)
        return [answer | {"contains_answer": float(each)} for answer, each in zip(answers, found, strict=True)]

    def _contains(self, question: Question, prompt: np.ndarray, ids: Sequence[int]) -> bool:
        """As whole words, so that `art` is not found in `Martin`."""
        end, decoded = self._tokenizer.end_of_document, ids[len(prompt) : len(prompt) + self._within]
        text = self._tokenizer.decode(decoded[: [*decoded, end].index(end)])
        return bool(re.search(rf"(?<!\w){re.escape(question.completions[0].strip())}(?!\w)", text))

    def _answer(self, question: Question, log_likelihoods: list[float], ids: Sequence[int]) -> Record:
        end = self._tokenizer.end_of_document
        continued = self._tokenizer.decode(ids[question.opens_document : [*ids, end].index(end, 1)])
        # Through the tokenizer and back, in case it changes text.
        wanted = self._tokenizer.decode(self._tokenizer.encode(question.prompt + question.completions[0]))
        goes_on = wording.goes_on(wanted, continued[len(wanted) :])
        answer = {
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
        probability = float(np.exp(log_likelihoods[0] - np.logaddexp.reduce(log_likelihoods)))
        return answer | {"log_likelihoods": log_likelihoods} | scores | {"probability": probability}


def _credit(scores: np.ndarray) -> float:
    """The right option comes first, so a tie must not go to it whole."""
    return float((scores[0] == scores.max()) / np.sum(scores == scores.max()))
