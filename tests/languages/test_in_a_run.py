import json

import pytest

from compart_jax import config
from compart_jax.errors import UserError
from compart_jax.io import records
from compart_jax.train import train
from tests import support


def settings_with(folder, dictionary):
    (folder / "words.txt").write_text(dictionary)
    return support.write_text_corpus(folder) | {"compartments": 2, "word_translation.dictionary": folder / "words.txt"}


def test_a_dictionary_that_runs_the_other_way_draws_a_warning(tmp_path):
    data = support.build("c8", settings_with(tmp_path, "xx1 one\nand qq\nthe zz1\nof zz2\n")).data
    assert "set word_translation.reverse=true" in data.understood["words"][-1]


@pytest.mark.slow
def test_a_run_shows_its_dictionary_and_one_of_the_first_release_stands_if_it_was_right(tmp_path, capsys, one_device):
    settings = settings_with(tmp_path, "qq\tand\nxx1\tone\nxx2 yy2\ttwo\n") | {"train.steps": 1}
    summary = train(config.load("c8:smoke", settings), tmp_path / "run")
    shown = capsys.readouterr().out
    assert "2 words from 3 entries; skipped 1 phrases" in shown and "most frequent: qq -> and, xx1 -> one" in shown

    def store_with_other_tokens(more_coverage):
        stored = records.read_config(tmp_path / "run")
        stored["run"].pop("catalog", None)
        stored["run"]["data"]["sources"][1] = "0" * 32
        stored["run"]["data"]["word_translation"]["coverage"] += more_coverage
        (tmp_path / "run" / records.CONFIG).write_text(json.dumps(stored))

    store_with_other_tokens(1e-4)
    assert train(config.load("c8:smoke", settings), tmp_path / "run", quiet=True) == summary
    store_with_other_tokens(0.1)
    with pytest.raises(UserError, match="data.sources"):
        train(config.load("c8:smoke", settings), tmp_path / "run", quiet=True)
