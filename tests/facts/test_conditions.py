"""The interventions and the model options of the study of facts."""

import jax
import numpy as np
import pytest

from compart_jax import config
from compart_jax.facts.study import Question
from compart_jax.hooks import MARKER, StepView
from compart_jax.metrics.facts import Quiz
from compart_jax.training import plugins, step
from tests import support

NO_FACTS = {"facts.source": ""}


@pytest.mark.parametrize("tables", ["both", "head"])
def test_soft_mapping_shares_the_first_dimensions_and_trains_them_from_both_sides(corpus, tables):
    settings = {"soft_mapping.share": 0.25, "soft_mapping.tables": tables, "model.tied_head": tables == "both"}
    settings |= {"vocab.permute": True, "data.weights": "0,1", "optimizer.weight_decay": 0}
    built = support.build("clone_facts", corpus | NO_FACTS | settings)
    update = step.Step(built, plugins.interventions(built))
    before = jax.device_get(update.initial_state().params)
    after = jax.device_get(update(update.initial_state(), support.batches_of(built).at(0), 0)[0].params)
    ids = np.asarray(built.vocab.encode(ord("x"), np.arange(2)))
    for name in built.decoder.tables:
        first, second = after[name][ids]
        assert (first == second).tolist() == [tables in ("both", name)] * 8 + [False] * 24
        assert (second != before[name][ids[1]]).all()


def test_code_switching_moves_whole_words_until_the_clean_stage(corpus):
    settings = {"code_switching.ratio": 0.6, "stages.mixed_steps": 5, "train.batch_size": 400}
    batches = support.batches_of(support.build("clone_facts", corpus | NO_FACTS | settings | {"data.weights": "1,0"}))
    tokens, compartments = batches.at(4).rows
    assert set(tokens[:, 1:][np.diff(compartments) != 0]) == {ord(" "), 256}
    assert compartments.any(axis=1).mean() == pytest.approx(0.6, abs=0.06)
    assert compartments[compartments.any(axis=1)].mean() == pytest.approx(0.5, abs=0.03)
    assert not batches.at(5).rows.compartments_BxL.any()


def test_the_clean_stage_ends_parallel_rows_and_alignment(corpus):
    settings = {"translation.ratio": 1, "alignment.weight": 2, "stages.mixed_steps": 5}
    batches = support.batches_of(support.build("clone_facts", corpus | NO_FACTS | settings))
    found = [
        ((batches.at(s).rows.tokens_BxL == MARKER).any(), batches.at(s).inputs["alignment"]["weight"]) for s in (4, 5)
    ]
    assert found == [(True, 2), (False, 0)]


def test_alignment_is_the_contrastive_loss_of_pooled_chunks(corpus):
    built = support.build("clone_facts", corpus | NO_FACTS | {"alignment.weight": 1, "eval.block": 0})
    alignment = plugins.interventions(built)["alignment"]
    view = StepView(jax.jit(built.decoder.init)(jax.random.key(0)), built.vocab, None, [], {}, alignment.inputs(0))
    hidden, (loss, _) = jax.jit(lambda view: (alignment.hidden(view), alignment.loss(view)))(view)
    chunks = np.asarray(hidden)[:, :, :126].reshape(2, 36, 7, 32)
    pooled = [each / np.linalg.norm(each, axis=-1, keepdims=True) for each in (chunks.mean(2), chunks.max(2))]
    scores = np.exp(sum(first @ second.T for first, second in pooled) / 2 / 0.07)
    assert loss == pytest.approx(-np.log([np.diag(scores) / scores.sum(axis) for axis in (0, 1)]).mean(), rel=1e-4)


@pytest.mark.parametrize(("pairs", "formats"), [("people", 2), ("everyone", 1)])
def test_infonce_on_people_pairs_the_formats_of_those_seen_in_enough_of_them(corpus, pairs, formats):
    keys = {"infonce.weight": 1, "infonce.pairs": pairs, "biographies.overlap": formats == 2}
    built = support.build("bio_qa", corpus | keys | {"biographies.restated": 0})
    inputs, study = plugins.interventions(built)["infonce"].inputs(3), built.data.study
    seen = zip(study.names, np.count_nonzero(study.doses_FxN, axis=1), strict=True)
    paired = {name.partition(",")[0] for name, count in seen if count == formats}
    for tokens, counted in zip(inputs["tokens"].swapaxes(0, 1), inputs["counted"].swapaxes(0, 1), strict=True):
        told, asked = (built.data.tokenizer.decode(ids[own]) for ids, own in zip(tokens, counted, strict=True))
        assert asked.startswith("Q:") and told.endswith(asked.partition("A:")[2])
        assert any(name in told and name in asked for name in paired)


def test_an_answer_that_merges_with_its_prompt_is_scored_on_the_joint_encoding():
    built = support.build("clone_facts")
    tokenizer, study = built.data.tokenizer, built.data.study
    study.questions[:] = [Question(0, 0, "x = sel", ("f", "ect"))]
    assert len(tokenizer.encode("x = self")) < len(tokenizer.encode("x = sel")) + 1
    assert list(map(len, Quiz(built, study, tokenizer)._asked.prompts)) == [1 + len(tokenizer.encode("x ="))]


def test_the_llama_block_against_numpy():
    options = {"head_size": 4, "kv_heads": 2, "norm": "rmsnorm", "mlp": "swiglu", "mlp_width": 24, "tied_head": True}
    decoder = support.decoder(10, 1, (0,), layers=1, width=16, compartment_vectors=False, **options)
    random = np.random.default_rng(0)
    params = jax.tree.map(lambda x: random.normal(size=x.shape).astype(np.float32) / 3, decoder.shapes())
    block = {name: next(iter(value.values())) for name, value in params["block_0"].items()}

    def norm(x, scale):
        return x / np.sqrt((x**2).mean(-1, keepdims=True) + 1e-5) * scale

    def rotate(x):
        turned = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * np.arange(len(x))[:, None, None] * [1, 0.01])
        return np.concatenate([turned.real, turned.imag], axis=-1)

    def alone(ids):
        x = params["embedding"][ids]
        q, k, v = np.split((norm(x, block["attention_norm"]) @ block["qkv"]).reshape(-1, 8, 4), [4, 6], axis=1)
        weights = np.tril(np.exp(np.einsum("qhk,lhk->hql", rotate(q), rotate(k)[:, [0, 0, 1, 1]]) / 2))
        mixed = np.einsum("hql,lhk->qhk", weights / weights.sum(-1, keepdims=True), v[:, [0, 0, 1, 1]])
        x = x + mixed.reshape(-1, 16) @ block["attention_out"]
        gate, up = (norm(x, block["mlp_norm"]) @ block[name] for name in ("mlp_gate", "mlp_in"))
        x = x + (gate / (1 + np.exp(-gate)) * up) @ block["mlp_out"]
        return norm(x, params["final_norm"]["scale"]) @ params["embedding"][:10].T

    # The second row starts with the marker, as a translation row does, and is one document.
    ids = np.array([[3, 4, 5, 0, 6, 7], [9, 4, 0, 9, 4, 0]])
    logits = jax.jit(lambda ids: decoder.logits(params, decoder.apply(params, ids, None).hidden))(ids)
    np.testing.assert_allclose(logits, [[*alone(ids[0, :3]), *alone(ids[0, 3:])], alone(ids[1])], atol=1e-5)
    assert decoder.block_flops() == 6 * sum(each.size for each in block.values() if each.ndim == 2)


@pytest.mark.parametrize(("name", "millions"), [("clone_facts", 378), ("clone_facts_7b", 6644)])
def test_the_papers_sizes_with_one_vocabulary(name, millions):
    loaded = config.load(f"{name}:paper")
    assert round(support.decoder_of(loaded, 1).parameter_count() / 1e6) == millions
