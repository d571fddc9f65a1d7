"""What a run does about a GPU: one that JAX does not use, one without bfloat16, and a lack of memory."""

import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import pytest

from compart_jax import config
from compart_jax.distributed import devices, memory
from compart_jax.io import records
from compart_jax.train import train
from compart_jax.training.step import Step
from tests import support
from tests.losses import plain


def gpu(capability):
    return types.SimpleNamespace(platform="gpu", compute_capability=capability)


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.mark.slow
def test_starting_on_the_cpu_beside_a_gpu_warns(nvidia_smi):
    nvidia_smi("echo 'Tesla T4'")
    # As if JAX had found only the CPU by itself. It must not look for other devices here.
    script = (
        "import jax; from compart_jax.distributed import devices;"
        "jax.devices(); jax.config.update('jax_platforms', None); devices.start()"
    )
    said = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stderr
    assert "warning: this machine has a GPU (Tesla T4)" in said and "jax[cuda12]" in said


@pytest.mark.parametrize(
    ("script", "platforms", "visible"),
    [
        ("echo T4", "cpu", "0"),
        ("echo T4", None, ""),
        ("echo 'No devices were found'; exit 6", None, "0"),
        ("", None, "0"),
    ],
)
def test_no_warning_where_the_cpu_was_chosen_or_there_is_no_gpu(nvidia_smi, monkeypatch, script, platforms, visible):
    nvidia_smi(script)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    settings = types.SimpleNamespace(values={"jax_platforms": platforms})
    monkeypatch.setattr(devices, "jax", types.SimpleNamespace(config=settings))
    assert devices.unused_gpu_warning() is None


@pytest.mark.parametrize(
    ("capability", "dtype"), [("7.5", "float32"), ("8.0", "bfloat16"), ("12.0", "bfloat16"), ("gfx90a", "bfloat16")]
)
def test_a_gpu_from_before_ampere_gets_float32(capability, dtype):
    assert devices.matmul_dtype(gpu(capability), "bfloat16") == dtype
    assert devices.matmul_dtype(gpu(capability), "float32") == "float32"


@pytest.mark.parametrize(("flags", "lacks"), [("avx2 avx512f", True), ("avx512_bf16", False), ("asimd bf16", False)])
def test_a_processor_s_flags_say_whether_it_has_bfloat16(flags, lacks, with_bfloat16, monkeypatch, tmp_path):
    (tmp_path / "cpuinfo").write_text(f"processor\t: 0\nflags\t\t: fpu {flags}\n")
    monkeypatch.setattr(devices.machine, "_PROCESSORS", tmp_path / "cpuinfo")
    assert with_bfloat16() == lacks


@pytest.mark.slow
def test_a_run_without_bfloat16_reports_float32(tmp_path, monkeypatch, capsys, one_device):
    keys = {"data.path": support.write_corpus(tmp_path / "data"), "model.size": "1-32", "train.steps": 0}
    monkeypatch.setattr(devices.machine, "lacks_bfloat16", lambda: True)
    train(config.load("baseline:smoke", keys | {"model.dtype": "bfloat16"}), tmp_path / "run")
    stored = records.read_config(records.storage.as_path(tmp_path / "run"))
    assert (stored["model"]["dtype"], stored["run"]["dtype"]) == ("bfloat16", "float32")
    assert "CPU has no bfloat16" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("kind", "teraflops"),
    [
        ("NVIDIA A100-SXM4-40GB", 312),
        ("NVIDIA RTX A1000 Laptop GPU", None),
        ("NVIDIA L4", 121),
        ("NVIDIA L40", None),
        ("NVIDIA H100 80GB HBM3", 989),
        ("NVIDIA H100 PCIe", 756),
        ("NVIDIA H100 80GB HBM3 MIG 1g.10gb", None),
        ("NVIDIA B200", 2250),
        ("NVIDIA GB200", 2500),
    ],
)
def test_a_gpu_is_known_by_whole_words_of_its_name(kind, teraflops):
    assert devices.peak_flops(types.SimpleNamespace(device_kind=kind), "bfloat16") == (teraflops and teraflops * 1e12)


def test_a_t4_has_a_peak_in_the_type_that_it_runs_in():
    assert devices.peak_flops(types.SimpleNamespace(device_kind="Tesla T4"), "float32") == 8.1e12


@pytest.mark.parametrize(("kind", "cores"), [("TPU v4", 2), ("TPU v5 lite", 1), ("TPU v5", 2), ("TPU v6 lite", 1)])
def test_a_tpu_s_peak_is_the_one_that_jax_knows(kind, cores):
    from jax.experimental.pallas import tpu

    device = support.abstract_tpu(kind, cores)
    with jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((1,), ("x",), abstract_device=device)):
        of_core = tpu.get_tpu_info().bf16_ops_per_second
    assert devices.peak_flops(device, "bfloat16") == pytest.approx(cores * of_core, rel=0.01)


def test_a_gpu_compiles_for_repeatable_results_with_options_that_xla_knows():
    options = devices.compiler_options(gpu("9.0"))
    assert options["xla_gpu_exclude_nondeterministic_ops"] and options["xla_gpu_enable_scatter_determinism_expander"]
    assert jax.jit(jnp.negative, compiler_options=options)(1) == -1


def test_running_out_of_memory_names_the_keys_to_change(tmp_path, monkeypatch, one_device):
    monkeypatch.setattr(Step, "initial_state", lambda *_: jnp.zeros(2**48, "int8").block_until_ready())
    loaded = config.load("baseline:smoke", {"data.path": support.write_corpus(tmp_path / "data")})
    with pytest.raises(memory.OutOfMemoryError, match=r"(?s)model\.remat=true.*microbatches=2 .*train\.batch_size"):
        train(loaded, tmp_path / "run", quiet=True)


@pytest.mark.parametrize(
    ("message", "explained"),
    [
        ("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 193.00GiB.", True),
        ("RESOURCE_EXHAUSTED: XLA:TPU compile permanent error. Ran out of memory in memory space hbm.", True),
        ("RESOURCE_EXHAUSTED: Ran out of memory in memory space vmem.", False),
        ("RESOURCE_EXHAUSTED: Error writing local file: No space left on device", False),
    ],
)
def test_only_a_lack_of_device_memory_is_explained_so(message, explained):
    kind, words = (memory.OutOfMemoryError, "mesh.fsdp=8") if explained else (RuntimeError, "RESOURCE")
    with pytest.raises(kind, match=words), memory.explained(config.default().train, False, plain.mesh("data")):
        raise jax.errors.JaxRuntimeError(message)


def test_the_user_s_optimization_level_holds(monkeypatch):
    level, cpu = "xla_backend_optimization_level", jax.devices()[0]
    monkeypatch.setenv("XLA_FLAGS", f"--{level}=3")
    assert level not in devices.compiler_options(cpu)
    monkeypatch.delenv("XLA_FLAGS")
    assert jax.jit(jnp.negative, compiler_options=(options := devices.compiler_options(cpu)))(1) == -1
    assert options[level] == 1
