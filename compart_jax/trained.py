"""A trained model in use: score text, read hidden states and sample, in a chosen compartment."""

import functools
import math
from collections.abc import Sequence

import jax
import numpy as np
import scipy.special

from compart_jax import config as configs
from compart_jax.config.loading import flatten
from compart_jax.errors import UserError
from compart_jax.io import records, storage
from compart_jax.model import Decoder, Params, vocab
from compart_jax.model.decoder import Outputs
from compart_jax.text import tokenizers
from compart_jax.training import checkpoint

Text = str | Sequence[int] | np.ndarray


def load(workdir: storage.PathLike, step: int | None = None) -> "Model":
    """The model in a run folder, at its newest checkpoint or at that of `step`."""
    folder = storage.as_path(workdir)
    stored = records.read_config(folder)
    return Model(stored, *checkpoint.read_weights(folder, step), tokenizers.load_from_folder(folder))


class Model:
    """Wherever a method takes text, it takes base ids too. It computes in float32, on one device."""

    def __init__(
        self, stored: records.Record, step: int, params: Params, tokenizer: tokenizers.Tokenizer | None
    ) -> None:
        shaping = ("compartments", "model.", "vocab.", "data.vocab_size")
        keys = {key: value for key, value in flatten(records.settings_of(stored)).items() if key.startswith(shaping)}
        self._config = configs.override(configs.default(), keys | {"model.dtype": "float32"})
        self.step, self.compartments, self.context = step, self._config.compartments, self._config.model.context
        self._tokenizer, self._params = tokenizer, jax.device_put(params)
        self._vocab = vocab.build(
            self._config.vocab, self.compartments, self._config.data.vocab_size, stored["run"]["data"]["shared_tokens"]
        )
        self._decoder = Decoder.from_config(
            self._config.model, self._vocab, tokenizer.end_of_document if tokenizer else None
        )
        self._apply, self._logits = jax.jit(self._decoder.apply), jax.jit(self._decoder.logits)

    def encode(self, text: Text) -> np.ndarray:
        """Base ids, which are the same in every compartment."""
        ids = np.asarray(self._words.encode(text) if isinstance(text, str) else text)
        whole = ids.size == 0 or np.issubdtype(ids.dtype, np.integer)
        if ids.ndim != 1 or not whole or np.any((ids < 0) | (ids >= self._vocab.base_size)):
            raise UserError(f"Give text, or a list of ids from 0 to {self._vocab.base_size - 1}.")
        return ids.astype(np.int32)

    def decode(self, ids: Sequence[int] | np.ndarray) -> str:
        return self._words.decode(self.encode(ids))

    def score(self, text: Text, compartment: int = 0, *, prompt: str = "") -> np.ndarray:
        """The exact loss in nats of each token of `text` that has one before it.

        A `prompt` goes before the text and is not scored. The two are encoded as one, and a token that spans
        their border counts as the text's. Past the context, each token sees at least half a context.
        """
        if prompt and not isinstance(text, str):
            raise UserError("A prompt goes with text. With ids, put it first and leave out its losses.")
        ids = self.encode(prompt + text if isinstance(text, str) else text)
        if len(ids) < 2:
            raise UserError("Scoring needs two tokens or more, since the first is only read.")
        losses: list[float] = []
        while len(losses) < len(ids) - 1:
            start = max(0, len(losses) + 1 - self.context // 2) if losses else 0
            window = ids[start : start + self.context]
            log_p = self._log_probabilities(self._run(window, compartment).hidden[0])
            targets = np.asarray(self._vocab.encode(window[1:], compartment))
            losses += (-log_p[np.arange(len(targets)), targets])[len(losses) - start :].tolist()
        in_prompt = tokenizers.common_length(self.encode(prompt), ids) if prompt else 0
        return np.array(losses[max(0, in_prompt - 1) :])

    def hidden_states(self, text: Text, compartment: int = 0) -> np.ndarray:
        """[layers, tokens, width]: the residual stream after each block."""
        ids = self.encode(text)
        if not 1 <= len(ids) <= self.context:
            raise UserError(f"The text has {len(ids)} tokens, and this model reads 1 to {self.context}.")
        return np.concatenate(self._run(ids, compartment).blocks)[:, : len(ids)]

    def sample(
        self, prompt: Text = "", compartment: int = 0, *, tokens: int = 50, temperature: float = 1.0, seed: int = 0
    ) -> str | list[int]:
        """What follows the prompt, drawn from the compartment's own ids: text for text, and ids for ids.

        Temperature 0 is greedy. An empty prompt starts a document, and the end of a document ends the sample.
        """
        if not 0 <= temperature < math.inf:
            raise UserError(f"The temperature must be 0 or more, not {temperature}.")
        ids = self.encode(prompt).tolist() or [self._words.end_of_document]
        given, random = len(ids), np.random.default_rng(seed)
        own_ids = np.asarray(self._vocab.encode(np.arange(self._vocab.base_size), compartment))
        while len(ids) < given + tokens:
            # In training the last position of a row has no target.
            window = np.array(ids[-(self.context - 1) :])
            log_p = self._log_probabilities(self._run(window, compartment).hidden[0, len(window) - 1])[own_ids]
            token = int(np.argmax(log_p + temperature * random.gumbel(size=len(log_p))))
            if self._tokenizer and token == self._tokenizer.end_of_document:
                break
            ids.append(token)
        if not isinstance(prompt, str):
            return ids[given:]
        # Decoded alone, the first token could lose its leading space.
        return self.decode(ids)[len(self.decode(ids[:given])) :]

    @functools.cached_property
    def _words(self) -> tokenizers.Tokenizer:
        if self._tokenizer is None:
            raise UserError("This run was trained on shards without a tokenizer. Give ids in place of text.")
        return self._tokenizer

    def _run(self, ids: np.ndarray, compartment: int) -> Outputs:
        if compartment not in range(self.compartments):
            raise UserError(f"There is no compartment {compartment}: this model has 0 to {self.compartments - 1}.")
        # One length for all, so that it compiles once. Causal attention never sees the padding.
        padded = np.pad(ids, (0, self.context - len(ids)))[None]
        return self._apply(self._params, self._vocab.encode(padded, compartment), np.full_like(padded, compartment))

    def _log_probabilities(self, hidden: jax.Array) -> np.ndarray:
        return scipy.special.log_softmax(np.asarray(self._logits(self._params, hidden)), axis=-1)
