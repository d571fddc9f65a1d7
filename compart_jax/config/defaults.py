"""The default config. A test keeps docs/config.md equal to the comments here and to the specs of the packaged files."""

from ml_collections import ConfigDict, config_dict

from compart_jax.config import registry, scales
from compart_jax.config.sections import ConfigSection, ModelSection, assign


def default(scale: str = "paper") -> ConfigDict:
    """The locked default config at `scale`: one compartment and no intervention."""
    config = core()
    config.scale = scale
    registry.add_keys(config, registry.catalog())
    for key, value in scales.settings(scale).items():
        assign(config, key, value)
    return config.lock()


def core() -> ConfigDict:
    """The keys that no intervention or metric owns, at the paper's values.

    Stored runs and sweeps leave these values out, so they never change. A scale or a config may set others.
    """
    config = ConfigSection()
    config.name = "run"  # Names the default run folder. Loading sets it to the config file's name.
    config.scale = "paper"  # Set by `FILE:SCALE`, not by an override.
    config.seed = 0  # The init, data and facts seeds derive from it, unless each is set.
    config.compartments = 1  # c, the number of presentations of the data.
    config.plugins = ()  # Files with your own interventions or metrics. Set by `add_plugin`.

    model = config.model = ModelSection()
    model.layers = 8  # `model.size=8-256` sets the layers and the width together.
    model.width = 256  # A multiple of `model.head_size`, unless `model.heads` is set.
    model.head_size = 32  # Dimensions of an attention head.
    model.heads = config_dict.placeholder(int)  # Query heads. Unset is the width over the head size.
    model.kv_heads = config_dict.placeholder(int)  # Key and value heads, for grouped queries. Unset is one a query.
    model.norm = "layernorm"  # `layernorm` or `rmsnorm`.
    model.norm_epsilon = 1e-5  # Added to the variance in each norm.
    model.qk_norm = False  # Normalizes each head's queries and keys, as Qwen3 does.
    model.mlp = "gelu"  # `gelu`, its approximation `gelu_tanh`, or `swiglu`.
    model.mlp_width = config_dict.placeholder(int)  # Unset is 4 times the width.
    model.biases = ()  # The parts that have biases, among `qkv`, `attention_out`, `mlp` and `norm`.
    model.parallel_residual = False  # Attention and the MLP read the same input, as in Pythia.
    model.rope_base = 10_000.0  # The base of the rotary positions' wavelengths.
    model.rope_fraction = 1.0  # The fraction of a head's dimensions that rotate.
    model.rope_scaling = ()  # Llama 3's: the factor, the low and high frequency factors, and the original context.
    model.tied_head = False  # Uses the embedding as the head.
    model.mask_documents = False  # Stops attention at the borders of documents.
    model.context = 64  # Tokens in a sequence.
    model.compartment_vectors = True  # Adds a learned vector per compartment to each input embedding.
    model.dtype = "bfloat16"  # Of matmuls: `bfloat16` or `float32`. Parameters are always float32.
    model.remat = False  # Recomputes each layer in the backward pass, to save memory.

    data = config.data = ConfigSection()
    data.path = "data/fineweb"  # A folder of token shards. Empty means the built-in corpus.
    data.builtin = "python"  # That corpus: `python`, the standard library, or `markov`, the chain of `toy` scale.
    data.vocab_size = config_dict.FieldReference(16_384)  # V. A manifest decides it; else unset is largest id + 1.
    data.sources = ()  # One per compartment: `corpus` (`data.path`), `generated`, `unigram`, `uniform` or a folder.
    data.pairs = ""  # A folder from `prepare --parallel`, or `generated`. At c = 2, empty sources are its two sides.
    data.pair_limit = config_dict.placeholder(int)  # Interventions use this many training pairs. Unset is all.
    data.documents = "any"  # What compartments read of one corpus: `any` text, `disjoint` parts, or `identical` text.
    data.weights = ()  # One per compartment: its share of the sequences. Empty follows `data.weighting`.
    data.weighting = "equal"  # `equal`, or `increasing` to weight compartment i by i + 1.
    data.seed = config_dict.placeholder(int)  # Decides the order of sequences, and every draw for a batch.

    vocab = config.vocab = ConfigSection()
    vocab.offset = True  # Gives each compartment its own ids. False makes a shared vocabulary.
    vocab.permute = False  # Shuffles the ids within each compartment but the first.
    vocab.permutation_seed = 0  # Apart from `seed`, so that weights carry over between seeds.
    vocab.shared_mass = 0.0  # Compartments share the tokens that make up this fraction of the training text.
    vocab.shared_end = "frequent"  # Which tokens are shared first: `frequent` or `rare`.

    init = config.init = ConfigSection()
    init.weights = ""  # A run, its `checkpoints/STEP`, a `.safetensors` file, `hf://OWNER/NAME` or such a folder.
    init.architecture = ""  # A pretrained model whose shape replaces that in `model`. It follows `init.weights`.
    init.seed = config_dict.placeholder(int)  # Decides the initial parameters.

    train = config.train = ConfigSection()
    train.steps = 1_000_000  # 0 evaluates only.
    train.batch_size = 2048  # Sequences a step, over all devices.
    train.microbatches = 1  # Accumulates the gradient over this many parts of a batch, to save memory.
    train.loss = "exact"  # `exact`, or `fast` for an unbiased estimate whose cost barely grows with c.
    train.exact_steps = config_dict.placeholder(int)  # Exact steps before the fast loss starts. Unset is 10 warm-ups.
    train.kernel = "auto"  # Computes the exact loss: `xla`, `pallas`, or `auto` to time them on an accelerator.
    train.attention = "auto"  # `plain`, `blockwise`, or `auto` for what suits the context and the device.

    optimizer = config.optimizer = ConfigSection()
    optimizer.learning_rate = 2e-5  # AdamW's, after warm-up.
    optimizer.warmup_steps = 1000  # The rate is lr * (step + 1) / (warmup + 1) until then.
    optimizer.schedule = "constant"  # After warm-up: `constant`, or `cosine` down to the last step.
    optimizer.final_fraction = 0.1  # Of the learning rate, at the end of a cosine schedule.
    optimizer.weight_decay = 0.0  # On every parameter of two or more dimensions, embeddings included.
    optimizer.beta1 = 0.9  # Decay of the gradient's mean.
    optimizer.beta2 = 0.999  # Decay of the gradient's square.
    optimizer.epsilon = 1e-8  # Added to the root of that square.
    optimizer.clip_norm = 1.0  # Limit on the gradient's global norm.

    stages = config.stages = ConfigSection()
    stages.mixed_steps = config_dict.placeholder(int)  # Interventions that mix compartments end here.

    word_translation = config.word_translation = ConfigSection()
    word_translation.dictionary = ""  # A file, or `generated`, that rewrites compartment 1 word by word. Empty is off.
    word_translation.reverse = False  # Reads the dictionary backwards, if its headwords are in compartment 0's words.
    word_translation.language = ""  # Compartment 1's, such as `ar`, to look up inflected words. Empty takes them as is.
    word_translation.by_frequency = config_dict.placeholder(bool)  # Prefers common translations. Unset: on with that.
    word_translation.quality = 1.0  # The fraction of its entries that stay right. 0 is the shuffled control.
    word_translation.coverage = 1.0  # The fraction of its entries that are used. 0 only transliterates.

    facts = config.facts = ConfigSection()
    facts.source = ""  # Facts to train on and ask about: `fictive`, `biographies` or a file. Empty is off.
    facts.count = 2048  # Fictive facts or people to invent. A file brings its own number.
    facts.doses = (0, 20, 100, 1000)  # Times that a fact is seen in a language. Each combination gets a group of facts.
    facts.languages = 2  # Language i is compartment i. At c = 1, all are the one compartment.
    facts.written_in = ()  # For fictive facts, one per language: `en`, `de`, `ru` or `ar`. Empty is English for all.
    facts.latin_names = False  # Keeps their invented names in Latin letters in Russian and Arabic too.
    facts.seed = config_dict.placeholder(int)  # Decides the facts, their doses and when each is seen.

    biographies = config.biographies = ConfigSection()
    biographies.formats = "split"  # By population: `split`. For all who are seen: `biography`, `qa` or `both`.
    biographies.sentences = 6  # Attributes in one document: 1, 2, 3 or 6.
    biographies.overlap = True  # Four equal populations, one in both formats. False: two, and an eighth more unseen.
    biographies.other_text = True  # False trains on the people alone, whose documents then repeat for the whole run.
    biographies.prompts = "held_out"  # Asks in a wording that is `held_out`, or in one that is `trained`.
    biographies.answer_within = 0  # The answer may come anywhere in this many decoded tokens. With 0 it comes first.

    evaluation = config.eval = ConfigSection()
    evaluation.rows = 8192  # At most this many consecutive windows of the validation text.
    evaluation.block = config_dict.placeholder(int)  # The layer whose output gives `cosine`. Unset is layers // 2.
    evaluation.first = 10  # Evaluations are at step 0, log-spaced from this step on, and at the last.
    evaluation.per_decade = 10  # Evaluations for each factor of ten in steps.

    checkpoint = config.checkpoint = ConfigSection()
    checkpoint.every = 5000  # Steps between checkpoints to resume from. The newest two stay.
    checkpoint.keep_per_decade = 2  # Log-spaced checkpoints, from step 100 on, that stay for good. 0 keeps none.

    mesh = config.mesh = ConfigSection()
    mesh.fsdp = config_dict.placeholder(int)  # Devices that share each parameter. Unset: as the model's size needs.
    mesh.vocab = config_dict.placeholder(int)  # Devices that split the vocabulary. The rest are data-parallel.

    log = config.log = ConfigSection()
    log.every = 100  # Steps between records of training loss and speed.
    log.tensorboard = True  # Writes TensorBoard events beside `metrics.jsonl`.
    log.wandb = False  # Sends the metrics to Weights & Biases too. It needs the extra `wandb`.
    log.wandb_project = ""  # Empty is `$WANDB_PROJECT`, or else `compart_jax`.
    log.wandb_group = ""  # Empty is the name of the sweep's folder, in a sweep.
    log.profile_steps = 0  # Captures a profiler trace of this many steps into `profile/`.

    return config
