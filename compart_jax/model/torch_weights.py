"""Reads a `.safetensors` file with the weight names of Howe & Wingate's PyTorch model."""

import jax.numpy as jnp
import numpy as np
import safetensors

from compart_jax.errors import UserError
from compart_jax.io import storage
from compart_jax.model.decoder import Params, unflatten

_NAMES = {
    "transformer.wte.weight": "embedding",
    "lm_head.weight": "head",
    "comp_emb.weight": "compartment_vectors",
    "transformer.ln_f.weight": "final_norm/scale",
}
_BLOCK_NAMES = {
    "ln_1.weight": "attention_norm/scale",
    "attn.c_attn.weight": "qkv/kernel",
    "attn.c_proj.weight": "attention_out/kernel",
    "ln_2.weight": "mlp_norm/scale",
    "mlp.c_fc.weight": "mlp_in/kernel",
    "mlp.c_proj.weight": "mlp_out/kernel",
}
_DTYPES = {"F64": np.float64, "F32": np.float32, "F16": np.float16, "BF16": jnp.bfloat16}
# What torch.compile and DistributedDataParallel put before each name.
_WRAPPERS = ("module.", "_orig_mod.", "module.")


def read(path: storage.PathLike) -> Params:
    """The file's weights as float32, under this package's names. Tables keep the rows that they have."""
    try:
        tensors = safetensors.deserialize(storage.as_path(path).read_bytes())
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"init.weights: {path} cannot be read as safetensors: {error}.") from None
    flat = {}
    for name, tensor in tensors:
        ours = _our_name(name)
        if ours is None or tensor["dtype"] not in _DTYPES:
            raise UserError(f"init.weights: {path} holds '{name}', which is no weight of this model.")
        weights = np.frombuffer(tensor["data"], _DTYPES[tensor["dtype"]]).reshape(tensor["shape"]).astype(np.float32)
        flat[ours] = weights.T if ours.endswith("/kernel") else weights
    return unflatten(flat)


def _our_name(name: str) -> str | None:
    for wrapper in _WRAPPERS:
        name = name.removeprefix(wrapper)
    index, _, rest = name.removeprefix("transformer.h.").partition(".")
    if index.isdecimal() and rest in _BLOCK_NAMES:
        return f"block_{index}/{_BLOCK_NAMES[rest]}"
    return _NAMES.get(name)
