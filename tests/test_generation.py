import math
import random

import pytest
import reference
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import END, batch_of, copying_model, sentences, toy_model
from transformers import GenerationConfig, GenerationMixin

from vanilla_transformer.model.beam import Beam, SearchSettings
from vanilla_transformer.model.search import beam_search, best_candidates
from vanilla_transformer.speed.install import speed_up

SOURCES = sentences([3, 17, 9, 1, 12, 6], vocab_size=8)


def rows_of(sequences):
    """Without the start token and the padding after the end token."""
    rows = [row[1:] for row in sequences.tolist()]
    return [row[: row.index(END) + 1] if END in row else row for row in rows]


def stock_generate(model, **arguments):
    return GenerationMixin.generate(model, **arguments)


@pytest.mark.parametrize(
    "settings", [{}, {"num_heads": 3, "d_k": 4, "d_v": 7, "position_encoding": "learned", "normalize_before": True}]
)
@pytest.mark.parametrize(("beam_size", "alpha"), [(1, 0.0), (4, 0.6), (3, 2.0)])
def test_search_matches_the_reference(settings, beam_size, alpha, monkeypatch):
    model = copying_model(**settings)
    options = {"num_beams": beam_size, "length_penalty": alpha, "num_return_sequences": beam_size}
    plain = reference.Reference(model)
    expected = [tokens for source in SOURCES for _, tokens in plain.search(source, beam_size, alpha, 14)[:beam_size]]
    for is_plain in "01":
        monkeypatch.setenv("VANILLA_TRANSFORMER_PLAIN", is_plain)
        assert rows_of(model.generate(**batch_of(SOURCES), **options, max_new_tokens=14)) == expected


class TableStepper:
    """Scores that are a random function of the sentence and its prefix."""

    def __init__(self, seeds):
        self.seeds, self.prefixes = list(seeds), [[[]] for _ in seeds]

    @staticmethod
    def log_probs(seed, tokens):
        generator = random.Random(str([seed, *tokens]))
        return torch.tensor([generator.gauss(0, 2) for _ in range(7)], dtype=torch.float64).log_softmax(0)

    def step(self, tokens, parents):
        self.prefixes = [
            [[*beams[parent], token] for token, parent in zip(row, row_parents, strict=True)]
            for beams, row, row_parents in zip(self.prefixes, tokens.tolist(), parents.tolist(), strict=True)
        ]
        pairs = zip(self.seeds, self.prefixes, strict=True)
        return torch.stack([torch.stack([self.log_probs(seed, beam[1:]) for beam in beams]) for seed, beams in pairs])

    def keep(self, rows):
        self.seeds, self.prefixes = [self.seeds[row] for row in rows], [self.prefixes[row] for row in rows]


@given(st.lists(st.integers(1, 12), min_size=1, max_size=5), st.integers(1, 9), st.sampled_from([0, 0.6, 1.5, -0.5]))
def test_stopping_early_and_dropping_sentences_lose_nothing(bounds, beam_size, alpha):
    settings = SearchSettings(1, END, beam_size, alpha, n_best=min(2, beam_size))
    results = beam_search(
        TableStepper(range(len(bounds))), [Beam(bound, settings) for bound in bounds], torch.device("cpu")
    )
    for seed, (bound, found) in enumerate(zip(bounds, results, strict=True)):
        expected = reference.beam_search(
            lambda tokens, seed=seed: TableStepper.log_probs(seed, tokens).tolist(), END, beam_size, alpha, bound
        )[: settings.n_best]
        assert [hypothesis.tokens for hypothesis in found] == [tokens for _, tokens in expected]
        assert [hypothesis.score for hypothesis in found] == pytest.approx([score for score, _ in expected])


@given(st.integers(2, 5000), st.integers(1, 5), st.integers(0, 99))
def test_ranking_by_blocks_equals_ranking_everything(vocab, beams, seed):
    torch.manual_seed(seed)
    logits, scores = torch.randn(3, beams, vocab, dtype=torch.float64), torch.randn(3, beams, dtype=torch.float64)
    logits[0, :, -1] += 10
    expected = (logits + scores[:, :, None]).flatten(1).topk(2 * beams)
    torch.testing.assert_close(best_candidates(logits, scores, 2 * beams), tuple(expected))


@pytest.mark.parametrize("beam_size", [1, 4])
def test_a_sentence_is_translated_the_same_alone_and_in_any_batch(beam_size):
    model = copying_model()
    alone = [rows_of(model.generate(**batch_of([source]), num_beams=beam_size))[0] for source in SOURCES]
    assert len({len(row) for row in alone}) > 1
    for side in ("left", "right"):
        together = rows_of(model.generate(**batch_of(SOURCES, side=side), num_beams=beam_size))
        assert together == alone


def test_a_config_that_asks_for_every_output_changes_no_search():
    model = copying_model()
    expected, loss = model.generate(**batch_of(SOURCES)), model(**batch_of(SOURCES, SOURCES)).loss
    model.config.output_hidden_states, model.config.return_dict = True, False
    assert torch.equal(model.generate(**batch_of(SOURCES)), expected)
    torch.testing.assert_close(model(**batch_of(SOURCES, SOURCES), output_hidden_states=False)[0], loss)


def endless_model():
    model = toy_model()
    model.lm_head.register_forward_hook(lambda *call: call[2].index_fill(-1, torch.tensor([END, 0]), -1e4))
    return model


@pytest.mark.parametrize("stock_only", [{}, {"repetition_penalty": 1.01}])
def test_the_length_is_bounded_by_the_source_unless_the_caller_sets_a_limit(stock_only):
    model, batch = endless_model(), batch_of(sentences([5]))
    assert model.generate(**batch, **stock_only).shape == (1, 1 + 55)
    assert model.generate(**batch, **stock_only, max_new_tokens=70).shape == (1, 1 + 70)
    assert model.generate(**batch, **stock_only, max_length=7).shape == (1, 7)


def test_a_long_beam_search_outgrows_its_first_cache():
    model, batch = toy_model(), batch_of(SOURCES[:1])
    options = {"num_beams": 3, "length_penalty": 0.0, "min_new_tokens": 40, "max_new_tokens": 40}
    assert torch.equal(model.generate(**batch, **options), stock_generate(model, **batch, **options))


@pytest.mark.parametrize("layers", [(2, 3), (3, 1)])
def test_other_settings_go_to_the_stock_search_which_uses_the_cache(layers):
    model, rows = toy_model(encoder_layers=layers[0], decoder_layers=layers[1]), []
    batch = {**batch_of(SOURCES), "max_new_tokens": 12, "min_new_tokens": 5}
    expected = model.generate(**batch)
    model.config.use_cache = model.generation_config.use_cache = False  # as Trainer leaves them
    model.decoder.layers[0].register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    output = model.generate(**batch, return_dict_in_generate=True, output_scores=True)
    assert torch.equal(output.sequences, expected)
    assert set(rows) == {len(SOURCES)}


def test_sampling_banned_words_and_a_forced_prefix_work():
    model, batch = toy_model(), {**batch_of(SOURCES[:1]), "max_new_tokens": 8, "min_new_tokens": 4}
    first = int(model.generate(**batch)[0, 1])
    assert first not in model.generate(**batch, bad_words_ids=[[first]])[0, 1:]
    assert model.generate(**batch, decoder_input_ids=torch.tensor([[1, 7, 8]]))[0, :3].tolist() == [1, 7, 8]
    assert len(set(map(tuple, model.generate(**batch, do_sample=True, num_return_sequences=5).tolist()))) > 1
    with pytest.raises(ValueError, match="num_beans"):
        model.generate(**batch, num_beans=3)


def test_the_stock_scripts_arguments_stay_on_the_fast_path(monkeypatch):
    model, batch = copying_model(), batch_of(SOURCES)
    expected = model.generate(**batch, num_beams=4)
    monkeypatch.delattr(GenerationMixin, "generate")
    model.generation_config.update(**{**GenerationConfig._get_default_generation_params(), "max_length": 1024})
    model.generation_config.update(num_beams=4, length_penalty=0.6)
    found = model.generate(
        batch["input_ids"], attention_mask=batch["attention_mask"], num_beams=None, labels=expected, synced_gpus=False
    )
    assert torch.equal(found, expected)


@pytest.mark.parametrize("beam_size", [1, 4])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_a_result_or_an_error_but_never_garbage(dtype, beam_size):
    model, batch = toy_model(dtype=dtype), {**batch_of(SOURCES), "num_beams": beam_size, "max_new_tokens": 5}
    assert len(model.generate(**batch)) == len(SOURCES)
    model.decoder.layers[0].feed_forward.fc2.bias.data[0] = math.inf
    with pytest.raises(FloatingPointError, match="not finite"):
        model.generate(**batch)


@pytest.mark.parametrize("positions", ["sinusoidal", "learned"])
@pytest.mark.parametrize("settings", [{"num_beams": 1}, {"num_beams": 4}, {"num_beams": 3, "min_new_tokens": 45}])
def test_the_step_for_cuda_graphs_finds_the_same(settings, positions):
    model = copying_model(position_encoding=positions)
    expected = model.generate(**batch_of(SOURCES), **settings)
    speed_up(model, cuda_graphs=True)
    assert torch.equal(model.generate(**batch_of(SOURCES), **settings), expected)


def test_weights_packed_for_a_search_give_the_reference_result_and_never_go_stale(either_cpu):
    model = toy_model(dtype=torch.float32, d_model=128, d_ff=1024, vocab_size=1100, encoder_layers=1, decoder_layers=1)
    for _ in range(2):
        expected = [reference.Reference(model).search(source, 3, 0.6, 4)[0][1] for source in SOURCES[:2]]
        assert rows_of(model.generate(**batch_of(SOURCES[:2]), num_beams=3, max_new_tokens=4)) == expected
        model.decoder.layers[0].feed_forward.fc2.weight.data.mul_(-9)


@given(
    st.lists(st.integers(1, 12), min_size=1, max_size=4),
    st.integers(1, 5),
    st.sampled_from([-0.5, 0.0, 0.6, 2.0]),
    st.sampled_from([{}, {"forced_eos_token_id": 2}, {"bad_words_ids": [[5]], "renormalize_logits": True}]),
    st.integers(1, 14),
)
def test_running_ahead_of_the_host_finds_the_same(lengths, beam_size, alpha, rules, limit):
    model, batch = copying_model(), batch_of(sentences(lengths, limit, vocab_size=8))
    settings = {"num_beams": beam_size, "num_return_sequences": 1 + limit % beam_size, "length_penalty": alpha, **rules}
    expected = model.generate(**batch, **settings, max_new_tokens=limit)
    speed_up(model, cuda_graphs=True)
    assert torch.equal(model.generate(**batch, **settings, max_new_tokens=limit), expected)
