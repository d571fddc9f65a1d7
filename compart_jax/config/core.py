"""The keys that no packaged file or plug-in owns, at the paper's values. docs/config.md is made from them."""

from typing import Any

from compart_jax.config.spec import Key, Spec

TOP = "run"  # The spec of the keys that stand in no section.
MOST_SEED = 2**63 - 1


def _seed(meaning: str, default: int | type = int, **options: Any) -> Key:
    return Key(default, meaning, least=0, most=MOST_SEED, **options)


def _shape(default: Any, meaning: str, **options: Any) -> Key:
    return Key(default, meaning, binds_weights=True, **options)


_RUN = {
    "name": Key("run", "Names the default run folder. Loading sets it to the config file's name."),
    "scale": Key("paper", "Set by `FILE:SCALE`, not by an override."),
    "seed": _seed("The init, data and facts seeds derive from it, unless each is set.", 0),
    "compartments": _shape(
        1, "c, the number of compartments.", least=1, most=1024, role="construction", axis="compartments, c"
    ),
    "plugins": Key(
        (), "Your own files. Set by `add_plugin`.", role="intervention", label="plug-in {}", in_label="always"
    ),
}
_MODEL = {
    "layers": _shape(8, "`model.size=8-256` sets the layers and the width together.", least=1, most=512),
    "width": _shape(256, "A multiple of `model.head_size`, unless `model.heads` is set.", least=1, most=32_768),
    "head_size": _shape(32, "Dimensions of an attention head.", least=2, most=4096, label="head size {}"),
    "heads": _shape(int, "Query heads. Unset is the width over the head size.", least=1, most=4096),
    "kv_heads": _shape(int, "Key and value heads. Unset is one for each query head.", least=1, most=4096),
    "norm": _shape("layernorm", "The kind of norm.", choices=("layernorm", "rmsnorm")),
    "norm_epsilon": _shape(1e-5, "Added to the variance in each norm.", above=0),
    "qk_norm": _shape(False, "Normalizes each head's queries and keys, as Qwen3 does."),
    "mlp": _shape("gelu", "The MLP's activation.", choices=("gelu", "gelu_tanh", "swiglu")),
    "mlp_width": _shape(int, "Unset is 4 times the width.", least=1, most=262_144),
    "biases": _shape((), "The parts that have biases.", choices=("qkv", "attention_out", "mlp", "norm")),
    "parallel_residual": _shape(False, "Attention and the MLP read the same input, as in Pythia."),
    "positions": _shape(
        "rotary",
        "`learned` adds a trained vector at each position.",
        choices=("rotary", "learned"),
        label="{} positions",
    ),
    "rope_base": _shape(10_000.0, "The base of the rotary positions' wavelengths.", above=0),
    "rope_fraction": _shape(1.0, "The fraction of a head's dimensions that rotate."),
    "rope_scaling": _shape((), "Llama 3's factor, low and high frequency factors, and original context.", above=0),
    "tied_head": _shape(False, "Uses the embedding as the head."),
    "mask_documents": Key(False, "Stops attention at the borders of documents."),
    "context": Key(64, "Tokens in a sequence.", least=2, most=2**20),
    "compartment_vectors": _shape(True, "Adds a learned vector per compartment to each input embedding."),
    "dtype": Key("bfloat16", "Of the matmuls in training.", choices=("bfloat16", "float32")),
    "remat": Key(False, "Recomputes each layer in the backward pass, to save memory.", role="incidental"),
}
_DATA = {
    "path": Key("data/fineweb", "A folder of token shards. Empty is `data.builtin`.", role="incidental", file=True),
    "builtin": Key(
        "python",
        "Python's standard library, a Markov chain, the toy world of facts, or biographies of invented people.",
        choices=("python", "markov", "facts", "people"),
        role="incidental",
    ),
    "as_bytes": Key(False, "Reads the text a byte a token, whatever its tokenizer.", label="bytes"),
    "vocab_size": _shape(
        16_384, "V, where no manifest gives it. Unset is the largest id + 1.", least=2, most=10**7, optional=True
    ),
    "sources": Key(
        (), "[What each compartment reads](#a-source-for-each-compartment).", role="construction", file=True
    ),
    "pairs": Key(
        "",
        "A folder from `prepare --parallel`, or `generated`. At c = 2 its two sides are the default sources.",
        role="intervention",
        file=True,
    ),
    "pair_limit": Key(int, "Interventions use this many training pairs. Unset is all.", least=2, role="intervention"),
    "documents": Key(
        "any",
        "What compartments read of one corpus.",
        choices=("any", "disjoint", "identical"),
        role="construction",
        between_compartments=True,
        label="{} documents",
        in_label="unusual",
    ),
    "weights": Key(
        (),
        "Each compartment's share of the sequences. Empty follows `data.weighting`.",
        role="construction",
        between_compartments=True,
        label="weights {}",
        in_label="always",
    ),
    "weighting": Key(
        "equal", "`increasing` weights compartment i by i + 1.", choices=("equal", "increasing"), role="incidental"
    ),
    "seed": _seed("Decides the order of sequences, and every draw for a batch."),
}
_VOCAB = {
    "offset": _shape(
        True,
        "Gives each compartment its own ids. False makes a shared vocabulary.",
        between_compartments=True,
        label="shared vocabulary",
        in_label="always",
    ),
    "permute": _shape(
        False,
        "Shuffles the ids within each compartment but the first.",
        between_compartments=True,
        label="permuted",
        in_label="always",
    ),
    "permutation_seed": _seed(
        "Apart from `seed`, so that weights carry over between seeds.",
        0,
        binds_weights=True,
        between_compartments=True,
        only_with={"permute": True},
    ),
}
_SHARED_TOKENS = {
    "shared_mass": _shape(
        0.0,
        "Compartments share the tokens that make up this fraction of the training text.",
        least=0,
        most=1,
        between_compartments=True,
        label="shared mass {}",
        axis="share of the text in shared tokens",
    ),
    "shared_end": _shape(
        "frequent", "Which tokens are shared first.", choices=("frequent", "rare"), label="{} first", in_label="varies"
    ),
}
_INIT = {
    "weights": Key(
        "",
        "A finished run, a run's `checkpoints/STEP`, a `.safetensors` file, `hf://OWNER/NAME` or such a folder.",
        file=True,
    ),
    "architecture": Key("", "A pretrained model whose shape replaces that in `model`. It follows `init.weights`."),
    "seed": _seed("Decides the initial parameters."),
}
_TRAIN = {
    "steps": Key(1_000_000, "0 evaluates only.", least=0, label="{} steps"),
    "batch_size": Key(2048, "Sequences a step, over all devices.", least=1, most=2**20, axis="batch size"),
    "microbatches": Key(
        1,
        "Sums the gradient over this many parts of a batch, to save memory. A GPU takes more if it needs them.",
        least=1,
        most=65_536,
        role="incidental",
    ),
    "loss": Key(
        "exact",
        "`fast` is an unbiased estimate whose cost barely grows with c.",
        choices=("exact", "fast"),
        role="construction",
        between_compartments=True,
        label="{} loss",
        word="{}",
    ),
    "exact_steps": Key(
        int,
        "Exact steps before the fast loss starts. Unset is 10 warm-ups.",
        least=0,
        role="construction",
        between_compartments=True,
        only_with={"loss": "fast"},
        label="{} exact steps",
    ),
    "kernel": Key(
        "auto", "Of the exact loss. `auto` times them on a TPU.", choices=("auto", "xla", "pallas"), role="incidental"
    ),
    "attention": Key(
        "auto", "`auto` suits the context and the device.", choices=("auto", "plain", "blockwise"), role="incidental"
    ),
}
_OPTIMIZER = {
    "learning_rate": Key(2e-5, "AdamW's, after warm-up.", least=0, label="lr {}", axis="learning rate"),
    "warmup_steps": Key(1000, "The rate is lr * (step + 1) / (warmup + 1) until then.", least=0),
    "schedule": Key("constant", "After warm-up. A cosine ends at the last step.", choices=("constant", "cosine")),
    "final_fraction": Key(
        0.1, "Of the learning rate, at the end of a cosine.", least=0, most=1, only_with={"schedule": "cosine"}
    ),
    "weight_decay": Key(
        0.0,
        "On every parameter of two or more dimensions, embeddings included.",
        least=0,
        label="decay {}",
        in_label="unusual",
        word="decay{:g}",
        axis="weight decay",
    ),
    "beta1": Key(0.9, "Decay of the gradient's mean.", least=0, below=1),
    "beta2": Key(0.999, "Decay of the gradient's square.", least=0, below=1),
    "epsilon": Key(1e-8, "Added to the root of that square.", above=0),
    "clip_norm": Key(1.0, "Limit on the gradient's global norm.", above=0),
}
_LEXICON = {
    "words": Key(
        0,
        "So many frequent words of compartment 1 are matched from the text, and get whole tokens. 0 is off.",
        least=0,
        most=5000,
        label="{} matched words",
        binds_weights=True,
    ),
    "tokens": Key(
        2**23, "The most tokens of each corpus that are read for that.", least=1, most=2**23, by_scale={"smoke": 2**14}
    ),
    "shuffled": Key(False, "The control: each gets another's partner.", label="shuffled lexicon"),
    "dictionary": Key(
        "",
        "A file from compartment 1's language to 0's, for what the text leaves open.",
        file=True,
        label="with a dictionary",
    ),
    "reverse": Key(False, "Reads that file backwards."),
    "language": Key(
        "", "Compartment 1's, such as `de`, to look up inflected words in that file.", label="lemmas of {}"
    ),
}
_STAGES = {
    "mixed_steps": Key(
        int, "Interventions that mix compartments end here.", least=0, label="until step {}", in_label="always"
    )
}
_FACTS = {
    "source": Key("", "The facts: `fictive`, `biographies`, `toy`, `two_hop`, a plug-in's study or a file.", file=True),
    "count": Key(
        2048,
        "Fictive facts or people to invent.",
        least=1,
        most=343_000,
        only_with={"source": ("fictive", "biographies", "toy", "two_hop")},
    ),
    "doses": Key(
        (0, 20, 100, 1000),
        "Times that a fact is seen in a language. Each combination gets a group of facts.",
        most=10**6,
    ),
    "bridges": Key(
        True, "False leaves out the groups of facts that several languages have.", label="bridges", in_label="varies"
    ),
    "background": Key(
        0,
        "Further facts that each language has alone, and that are never asked. They teach a model to look names up.",
        least=0,
        most=10_000,
        only_with={"source": "fictive"},
    ),
    "background_dose": Key(
        600, "Times that each of those is seen.", least=1, most=10**6, only_with={"source": "fictive"}
    ),
    "shown": Key(
        True,
        "False only asks them, of the run in `init.weights`, which saw them.",
        label="facts shown",
        in_label="varies",
    ),
    "languages": Key(2, "Language i is compartment i. At c = 1, all are the one compartment.", least=1, most=12),
    "written_in": Key(
        (),
        "One per language: `en`, `de`, `es`, `fr`, `ru`, `ar` or a file of templates. Empty is English.",
        file=True,
        only_with={"source": "fictive"},
    ),
    "latin_names": Key(
        False, "Keeps invented names in Latin letters in Russian and Arabic too.", only_with={"source": "fictive"}
    ),
    "seed": _seed("Decides the facts, their doses and when each is seen."),
}
_EVAL = {
    "rows": Key(8192, "At most this many consecutive windows of the validation text.", least=1),
    "block": Key(int, "The layer whose output gives `cosine`. Unset is layers // 2.", least=0),
    "first": Key(
        10, "Evaluations are at step 0, log-spaced from this step on, and at the last.", least=1, role="incidental"
    ),
    "per_decade": Key(10, "Evaluations for each factor of ten in steps.", least=1, most=1000, role="incidental"),
}
_CHECKPOINT = {
    "every": Key(5000, "Steps between checkpoints to resume from. The newest two stay.", least=1),
    "keep_per_decade": Key(2, "Log-spaced checkpoints, from step 100 on, that stay for good.", least=0, most=1000),
}
_MESH = {
    "fsdp": Key(int, "Devices that share each parameter. Unset is as many as the model needs.", least=1, most=65_536),
    "vocab": Key(int, "Devices that split the vocabulary. The rest are data-parallel.", least=1, most=65_536),
}
_LOG = {
    "every": Key(100, "Steps between records of training loss and speed.", least=1),
    "tensorboard": Key(True, "Writes TensorBoard events beside `metrics.jsonl`."),
    "wandb": Key(False, "Sends the metrics to Weights & Biases too. It needs the extra `wandb`."),
    "wandb_project": Key("", "Empty is `$WANDB_PROJECT`, or else `compart_jax`."),
    "wandb_group": Key("", "Empty is the name of the sweep's folder, in a sweep."),
    "profile_steps": Key(0, "Captures a profiler trace of this many steps into `profile/`.", least=0),
}

SPECS = {
    TOP: Spec(_RUN, role="incidental", order=220),
    "model": Spec(_MODEL, role="training"),
    "data": Spec(_DATA, role="training", order=-10),
    "vocab": Spec(_VOCAB, role="construction", order=-30),
    "shared_tokens": Spec(_SHARED_TOKENS, section="vocab", switch="shared_mass", word="shared{:g}", order=-20),
    "init": Spec(_INIT, role="training"),
    "train": Spec(_TRAIN, role="training", order=230),
    "optimizer": Spec(_OPTIMIZER, role="training", order=190),
    "lexicon": Spec(_LEXICON, switch="words", word="lexicon{:g}", order=40, between_compartments=True),
    "stages": Spec(_STAGES, order=200),
    "facts": Spec(_FACTS, switch="source", role="training", binds_answers=True),
    "eval": Spec(_EVAL, role="training"),
    "checkpoint": Spec(_CHECKPOINT, role="incidental"),
    "mesh": Spec(_MESH, role="incidental"),
    "log": Spec(_LOG, role="incidental"),
}
