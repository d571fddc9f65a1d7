"""Give a pretrained model a second vocabulary for the same text. Which cure makes it use what it knows already?"""

from compart_jax.config import default, override
from compart_jax.sweep import Experiment, Grid

# Replace these with --config.init.weights and --config.data.path. The model's shape follows from the first.
START = {"init.weights": "hf://HuggingFaceTB/SmolLM2-135M", "data.path": "data/smollm2"}
# A rate for continued pretraining, and the model's middle layer for `cosine` and the cures that align one.
SETTINGS = {"optimizer.learning_rate": 1e-4, "eval.block": None}
CURES = {
    "none": {},
    "duplication": {"init.duplicate": True},
    "infonce": {"infonce.weight": 1},
    "translation": {"translation.ratio": 0.5},
    "soft_mapping": {"soft_mapping.share": 0.5},
    "code_switching": {"code_switching.ratio": 0.5},
    "shared_tokens": {"vocab.shared_mass": 0.5},
}


def get_experiment(scale: str) -> Experiment:
    config = override(default(scale), START | SETTINGS)
    cures = [Grid(name, config, settings={"compartments": 2} | keys) for name, keys in CURES.items()]
    return Experiment([Grid("baseline", config), *cures], figures=("curves", "cost", "cosine", "cosine_by_layer"))
