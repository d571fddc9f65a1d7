"""The controls of the induced map: the same tying by the map that the compartments were made with, or by a wrong one.

They have a file of their own, so that nothing in the induced map's file reads the answer.
"""

import numpy as np

from compart_jax import draws
from compart_jax.errors import UserError
from compart_jax.hooks import ConfigDict, Key, Spec
from compart_jax.interventions.induced import Tying, check, describe


def _check(config: ConfigDict, whole: ConfigDict) -> None:
    check(config, whole)
    if whole.get("induced", {}).get("tie"):
        raise UserError("true_map.tie is a control for the induced map, and a run takes one of them. Turn one off.")


SPEC = Spec(
    {
        "tie": Key(False, "Ties each id to its true copies, in the way of the induced map.", label="true map"),
        "shuffled": Key(False, "Ties each id to random ones instead.", label="shuffled"),
    },
    switch="tie",
    word="truemap",
    between_compartments=True,
    check=_check,
    describe=describe,
)


class TrueMap(Tying):
    def find_map(self) -> dict[str, np.ndarray]:
        vocab, seed, size = self.setting.vocab, self.setting.config.init.seed, self.setting.vocab.base_size
        joint_CxV = np.asarray(vocab.encode(np.arange(size), np.arange(vocab.compartments)[:, None]))
        tied_to = np.arange(vocab.marker, dtype=np.int32)
        for index in range(1, vocab.compartments):
            order = draws.permutation(seed, f"shuffled map {index}", size) if self.config.shuffled else np.arange(size)
            tied_to[joint_CxV[index]] = joint_CxV[0, order]
        return {"tied_to": tied_to.reshape(joint_CxV.shape)}


intervention = TrueMap
