"""A curriculum: compartment 0 alone at first, and then all of them."""

import numpy as np

from compart_jax.hooks import Intervention, Key, Spec

SPEC = Spec(
    {
        "steps": Key(
            0,
            "The first steps, which train on compartment 0 alone. 0 is off.",
            least=0,
            label="one compartment for {} steps",
            axis="steps on one compartment",
        )
    },
    switch="steps",
    between_compartments=True,
)


class Curriculum(Intervention):
    def compartment_weights(self, step: int, weights_C: np.ndarray) -> np.ndarray:
        return np.eye(1, len(weights_C))[0] if step < self.config.steps else weights_C


intervention = Curriculum
