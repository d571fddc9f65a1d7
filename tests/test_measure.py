import json

import numpy as np
import pytest

from compart_jax import measure, trained
from compart_jax.errors import UserError
from compart_jax.measuring import output, pair_sample
from compart_jax.text.readers.reading import Reading
from tests.model import stored

# Short enough for the stored runs' context.
WORDS = [first + second + third for first in "bcdf" for second in "aeiou" for third in "lm"]


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))
    return path


def test_the_command_measures_a_run_beside_its_controls_and_draws_it(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    first, second = write_lines(tmp_path / "a.txt", WORDS), write_lines(tmp_path / "b.txt", map(str.upper, WORDS))
    measure.main([f"--model={stored.TWO_COMPARTMENTS}", f"--pairs={first}", f"--pairs={second}"])
    folder = tmp_path / "measures/run-a.txt"
    found = json.loads((folder / "measures.json").read_text())
    assert (found["pairs"], found["compartments"], found["step"]) == (40, [0, 1], 10)
    for name in ("retrieval", "cka", "retrieval_shuffled", "compartment_probe", "topic_probe_across_control"):
        assert len(found[f"{name}_by_layer"]) == len(found["untrained"][f"{name}_by_layer"]) == 1
    assert found["cka_by_layer"] != found["untrained"]["cka_by_layer"]
    assert {path.name for path in folder.glob("*.p*")} == {"by_layer.png", "by_layer.pdf", "probes.png", "probes.pdf"}
    assert "mutual_retrieval" in capsys.readouterr().out


def test_one_text_in_two_copies_of_a_compartment_is_retrieved_whole(tmp_path, monkeypatch):
    model = trained.load(stored.TWO_COMPARTMENTS)
    for name, half in (("embedding", 320), ("compartment_vectors", 1)):
        model.params[name] = model.params[name].at[half : 2 * half].set(model.params[name][:half])
    monkeypatch.setattr(trained, "load", lambda name, step: model)
    monkeypatch.setattr(output, "_figures", lambda result: {})
    words = write_lines(tmp_path / "a.txt", WORDS)
    found = measure.measure(stored.TWO_COMPARTMENTS, [words, words], tmp_path / "out", quiet=True)
    assert found["retrieval_by_layer"] == [1] and found["cka_by_layer"] == [pytest.approx(1)]
    assert found["retrieval_shuffled_by_layer"] == [0] and found["compartment_probe_by_layer"] == [0.5]
    assert found["untrained"]["retrieval_by_layer"][0] < 0.3


def test_facts_are_answered_in_each_language_s_compartment(tmp_path):
    rows = ["fact,language,prompt,answer,distractor_1", "1,en,a b,c,d", "1,DE,a b,c,d", "2,en,x,y,"]
    facts, model = write_lines(tmp_path / "facts.csv", rows), trained.load(stored.TWO_COMPARTMENTS)
    found = measure.measure(model.name, output=tmp_path / "out", facts=facts, languages=["en", "de"], quiet=True)
    answers = [json.loads(line) for line in (tmp_path / "out/answers.jsonl").read_text().splitlines()]
    assert [(answer["fact"], answer["language"]) for answer in answers] == [("1", "A"), ("2", "A"), ("1", "B")]
    for compartment, answer in enumerate(answers[::2]):
        prompt = model.document("a b")
        losses = [model.score(model.document(f"a b {end}"), compartment)[len(prompt) - 1 :].sum() for end in "cd"]
        assert answer["log_likelihoods"] == pytest.approx(-np.array(losses), abs=1e-4)
        assert found["facts"][answer["language"]]["accuracy"] == float(losses[0] < losses[1])
    assert (found["facts"]["A"]["questions"], found["facts"]["A"]["chance"]) == (2, 0.5)
    assert found["untrained"]["facts"].keys() == {"A", "B", "rankc"}


def test_the_sample_has_no_text_twice_and_does_not_follow_the_file_s_order(tmp_path):
    rows = [f"text {n}\tText {n // 2}" for n in range(400)] + [f"same {n}\tsame {n}" for n in range(400)]
    one, other = (
        pair_sample.read([write_lines(tmp_path / "pairs.tsv", ["en\tde", *lines])], 8, None, Reading())
        for lines in (rows, rows[::-1] * 2)
    )
    assert one == other and len({text for pair in one for text in pair}) == 16 and "same" not in str(one)


def test_mistakes_are_named_and_nothing_is_written(tmp_path):
    words, short = write_lines(tmp_path / "a.txt", WORDS), write_lines(tmp_path / "b.txt", WORDS[::-1][:-1])
    for model, pairs, options, cause in [
        (stored.TWO_COMPARTMENTS, [], {}, "nothing to measure"),
        (stored.TWO_COMPARTMENTS, [words, short], {}, "has 40 lines, and .* has 39"),
        (stored.TWO_COMPARTMENTS, [words, words], {"compartments": [0, 2]}, "no compartment 2"),
        (stored.ONE_COMPARTMENT, [words, words], {}, "nothing to compare"),
    ]:
        with pytest.raises(UserError, match=cause):
            measure.measure(model, pairs, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    with pytest.raises(UserError, match="a run's or a model's folder"):
        measure.measure(stored.TWO_COMPARTMENTS, [words, words], stored.TWO_COMPARTMENTS)
