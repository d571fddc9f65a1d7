"""Gaber et al.'s clone languages: two copies of one language, with fictive facts at known doses in each."""

from compart_jax.config import ConfigDict, default, override

LLAMA = {
    "model.norm": "rmsnorm",
    "model.mlp": "swiglu",
    "model.tied_head": True,
    "model.mask_documents": True,
    "model.compartment_vectors": False,
    "optimizer.schedule": "cosine",
    "optimizer.final_fraction": 0.05,
    "optimizer.weight_decay": 0.1,
}
BY_SCALE = {
    "smoke": {"model.context": 64, "facts.count": 36, "facts.doses": (0, 1, 3)},
    "laptop": {"model.mlp_width": 192, "train.steps": 2000, "optimizer.learning_rate": 5e-3}
    | {"facts.count": 1024, "facts.doses": (0, 8, 16, 32), "facts.background": 32},
    "toy": {"data.builtin": "facts", "model.size": "2-48", "model.mlp_width": 128, "model.context": 32}
    | {"train.steps": 2500, "optimizer.learning_rate": 5e-3, "eval.rows": 128, "eval.per_decade": 4}
    | {"facts.source": "toy", "facts.doses": (0, 6, 12, 24)},
    "colab": {"model.size": "4-256", "model.context": 128, "model.mlp_width": 704, "train.steps": 4000},
    # The 360M model.
    "paper": {"model.size": "32-960", "model.head_size": 64, "model.kv_heads": 5, "model.mlp_width": 2560}
    | {"model.context": 2048, "model.remat": True, "data.path": "data/fineweb-64k", "data.vocab_size": 65_536}
    | {"train.steps": 4600, "train.batch_size": 768, "optimizer.learning_rate": 5e-4, "optimizer.warmup_steps": 300}
    | {"eval.rows": 768, "eval.block": 4, "checkpoint.every": 500},
}


def get_config(scale: str = "paper") -> ConfigDict:
    config = override(default(scale), LLAMA | {"facts.source": "fictive"} | BY_SCALE.get(scale, {}))
    config.compartments = 2
    config.data.documents = "disjoint"
    return config
