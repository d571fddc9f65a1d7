"""Has the tokens of two matched words share their rows, so that both languages stay as they are. See docs/cure.md."""

import json
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from compart_jax.errors import UserError
from compart_jax.hooks import ConfigDict, Intervention, Key, Params, Setting, Spec, VocabMap

LEXICON_FILE, _FORMAT_VERSION = "lexicon.json", 1
# A token that compartment 0 has more of the uses of means something there too, as "man" does in German and English.
_MOST_USES_ELSEWHERE = 0.1


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    if not whole.lexicon.words:
        raise UserError("word_tying.share ties the words of the lexicon. Set lexicon.words.")


SPEC = Spec(
    {
        "share": Key(
            0.0,
            "How much of its row a word of compartment 1 takes from a sure match. 0 is off.",
            least=0,
            most=1,
            label="tied words {}",
        )
    },
    switch="share",
    word="tied{:g}",
    between_compartments=True,
    check=_check,
)


class WordTying(Intervention):
    """A tied row is a blend of its partner's and a private one, plus a vector that tells the head its language."""

    def set_up_run(self) -> None:
        data, vocab = self.setting.data, self.setting.vocab
        assert data.matched and data.tokenizer
        joint_CxV, self._ties = np.asarray(vocab.joint_by_base_CxV), {}
        uses = [
            np.bincount(data.tokenizer.encode_documents(x), minlength=vocab.base_size) for x in data.matched.documents
        ]
        is_ambiguous_V = (joint_CxV[0] == joint_CxV[1]) & (uses[0] > _MOST_USES_ELSEWHERE * (uses[0] + uses[1]))
        for match in data.matched.matches:
            partner, own = map(data.tokenizer.word_id, match.words)
            if own is not None and partner is not None and not is_ambiguous_V[own]:
                self._ties[int(joint_CxV[1, own])] = int(joint_CxV[0, partner]), match
        partners = {partner for partner, _ in self._ties.values()}
        self._ties = {own: tie for own, tie in self._ties.items() if own not in partners}

    def parameters(self, key: jax.Array) -> Params:
        decoder, count = self.setting.decoder, self.setting.config.lexicon.words
        shapes = {"language": (decoder.width,), "private": (count, decoder.width)}
        return {table: {name: jnp.zeros(shape) for name, shape in shapes.items()} for table in decoder.tables}

    def initial_own_state(self, params: Params) -> dict[str, jax.Array]:
        """It has one size for every seed. A spare entry names a row that does not exist."""
        ties = [(own, partner, self.config.share * match.confidence) for own, (partner, match) in self._ties.items()]
        ties += [(self.setting.decoder.table_rows, 0, 0.0)] * (self.setting.config.lexicon.words - len(ties))
        return dict(zip(("ids", "partners", "shares"), map(jnp.array, zip(*ties, strict=True)), strict=True))

    def tie(
        self, params: Params, vocab: VocabMap, inputs: Any, own_params: Any = None, own_state: Any = None
    ) -> Params:
        shares_Nx1, tied = own_state["shares"][:, None], {}
        for table, own in own_params.items():
            rows_NxD = shares_Nx1 * params[table][own_state["partners"]] + (1 - shares_Nx1) * own["private"]
            tied[table] = params[table].at[own_state["ids"]].set(rows_NxD + own["language"], mode="drop")
        return params | tied

    def conclude_own_state(self, own_state: Any) -> tuple[dict[str, Any], dict[str, bytes]]:
        assert self.setting.data.matched
        tied = {match for _, match in self._ties.values()}
        matches = [match._asdict() | {"tied": match in tied} for match in self.setting.data.matched.matches]
        stored = json.dumps({"format_version": _FORMAT_VERSION, "matches": matches}, ensure_ascii=False)
        return {}, {LEXICON_FILE: stored.encode()}


def intervention(setting: Setting, config: ConfigDict) -> Intervention | None:
    return WordTying(setting, config) if setting.data.matched else None
