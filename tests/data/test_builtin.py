import concurrent.futures
import sysconfig

import pytest

from compart_jax.data import builtin
from compart_jax.errors import UserError
from compart_jax.io import shards, storage
from compart_jax.text import tokenizers
from compart_jax.text.writer import folder, pipeline
from tests.text.samples import all_documents, contents, sentences, split_documents, split_ids, write


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A small stand-in for the standard library, and an empty cache."""
    root = tmp_path / "lib"
    for number in range(5):
        write(root / f"module{number}.py", "\n\n".join(sentences(200, number)))
    monkeypatch.setenv("COMPART_JAX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(root))
    monkeypatch.setattr(builtin, "_MIN_LIBRARY_BYTES", 1000)
    return root


def test_the_real_library_is_enough_to_train_and_evaluate_on():
    path = builtin.builtin_corpus(1024)
    manifest = shards.read_manifest(storage.as_path(path))
    assert manifest["train_tokens"] > 3_000_000 and manifest["val_tokens"] > 100_000
    assert manifest["vocab_size"] == 1024 and manifest["tokenizer_keeps_text"]
    first_rows = split_ids(path, "val")[: 256 * 64]
    assert (first_rows == tokenizers.load_from_folder(path).end_of_document).sum() >= 20


def test_the_first_validation_documents_come_from_several_files(library):
    for number in range(5):
        write(library / f"module{number}.py", "\n\n".join(sentences(1500, number)))
    first = split_documents(builtin.builtin_corpus(300), "val")[:8]
    assert len({text.split()[-1].partition(".")[0] for text in first}) >= 3


def test_tests_packages_and_generated_files_change_nothing(library):
    path = builtin.builtin_corpus(300)
    for name in ("test/a.py", "idlelib/idle_test/a.py", "site-packages/a.py", "_sysconfigdata_linux.py", "a.txt"):
        write(library / name, "left out")
    assert builtin.builtin_corpus(300) == path
    write(library / "new.py", "taken in")
    assert "taken in" in all_documents(builtin.builtin_corpus(300))
    assert "taken in" not in all_documents(path)


def test_concurrent_callers_build_it_once(library, monkeypatch):
    builds, run = [], pipeline.run
    monkeypatch.setattr(pipeline, "run", lambda job: builds.append(run(job)))
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        (path,) = set(pool.map(builtin.builtin_corpus, [300] * 3))
    assert builds == [shards.read_manifest(storage.as_path(path))]


def test_a_cut_off_or_damaged_build_is_made_again_the_same(library, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder.OutputFolder, "finish", interrupt)
        builtin.builtin_corpus(300)
    path = builtin.builtin_corpus(300)
    whole = contents(path)
    assert shards.UNFINISHED not in whole
    next(path.glob("val*")).unlink()
    assert contents(builtin.builtin_corpus(300)) == whole


def test_a_python_without_its_source_names_the_cure(library, monkeypatch):
    monkeypatch.setattr(builtin, "_MIN_LIBRARY_BYTES", 10**9)
    with pytest.raises(UserError, match="compart_jax.prepare"):
        builtin.builtin_corpus(300)
