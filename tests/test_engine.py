"""The native engine against the torch path in float64. CI runs this file under the sanitisers too."""

import dataclasses
import functools
import itertools
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from processes import only_on_linux
from reference import Reference
from toys import END, copying_model, sentences, toy_model

from vanilla_transformer.decoding.consensus import Samples
from vanilla_transformer.decoding.live_model import weight_of
from vanilla_transformer.decoding.torch_decoder import TorchDecoder
from vanilla_transformer.engine import binding
from vanilla_transformer.engine.datastore import ABSTAINS, Datastore
from vanilla_transformer.engine.engine import Engine
from vanilla_transformer.model.request import Request

if binding.fault():
    pytest.skip("the native engine is not built", allow_module_level=True)

KERNELS = binding.kernel_names()
shapes = st.fixed_dictionaries(
    {
        "vocab_size": st.sampled_from([5, 50, 64, 257, 700]),
        "source_vocab_size": st.sampled_from([None, 9]),
        "d_model": st.sampled_from([6, 16, 34, 70, 128]),
        "d_ff": st.integers(1, 150),
        "num_heads": st.integers(1, 3),
        "d_k": st.sampled_from([1, 7, 16, 35, 64]),
        "d_v": st.sampled_from([1, 7, 32, 43]),
        "encoder_layers": st.integers(1, 2),
        "decoder_layers": st.integers(1, 3),
        "position_encoding": st.sampled_from(["sinusoidal", "learned", "none"]),
        "activation": st.sampled_from(["relu", "silu", "gelu"]),
        "layer_norm_eps": st.sampled_from([1e-5, 0.1]),
        **dict.fromkeys(("scale_attention", "normalize_before", "scale_embedding", "output_bias"), st.booleans()),
    }
)
searches = st.fixed_dictionaries(
    {
        "num_beams": st.integers(1, 7),
        "num_return_sequences": st.integers(1, 3),
        "length_penalty": st.sampled_from([-0.5, 0.0, 0.6, 2.0]),
        "min_new_tokens": st.sampled_from([0, 1, 4]),
        "max_new_tokens": st.integers(1, 20),
        "bad_words_ids": st.sampled_from([[], [[4]], [[0], [3]]]),
        "renormalize_logits": st.booleans(),
    }
).filter(lambda search: search["num_return_sequences"] <= search["num_beams"])
lengths = st.lists(st.integers(1, 40), min_size=1, max_size=6)


def engine_of(model, **options):
    return Engine(model.config, functools.partial(weight_of, model), **options)


def request_for(**settings):
    return Request.resolve(None, None, {"eos_token_id": END, "decoder_start_token_id": 1, **settings})


def assert_same_hypotheses(found, expected):
    for own, wanted in zip(found, expected, strict=True):
        assert [one.tokens for one in own] == [one.tokens for one in wanted]
        scores = [[(one.score, one.log_probability) for one in side] for side in (own, wanted)]
        np.testing.assert_allclose(*scores, rtol=1e-4, atol=1e-4)


@pytest.fixture
def threads(monkeypatch):
    return lambda count: monkeypatch.setattr("vanilla_transformer.engine.engine.usable_cores", lambda: count)


@given(shapes, lengths, searches)
def test_probabilities_and_attention_are_those_of_torch(shape, lengths, search):
    model, settings = toy_model(**shape), request_for(**search).search_settings()
    sources = sentences(lengths, vocab_size=shape["source_vocab_size"] or shape["vocab_size"])
    targets = sentences(lengths[::-1], 1, shape["vocab_size"])
    heads = list(itertools.product(range(model.config.decoder_layers), range(model.config.num_heads)))[::-1]
    expected = TorchDecoder(model).examine(sources, targets, settings, heads)
    for kernels in KERNELS:
        found = engine_of(model, kernels=kernels).examine(sources, targets, settings, heads)
        for own, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(own[0], wanted[0], atol=2e-3, rtol=1e-4)
            np.testing.assert_allclose(own[1], wanted[1], atol=1e-3)


@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("shape", [{}, {"d_model": 70, "d_ff": 131, "activation": "silu", "source_vocab_size": 60}])
def test_int8_stays_near_float32(kernels, shape):
    model, rows, settings = toy_model(**shape), sentences([30, 9, 21]), request_for().search_settings()
    found, exact = (
        np.concatenate(
            [one[0] for one in engine_of(model, int8=int8, kernels=kernels).examine(rows, rows, settings, ())]
        )
        for int8 in (True, False)
    )
    assert 0 < np.abs(found - exact).mean() < 0.05 * exact.std()


@given(lengths, searches, st.sampled_from(KERNELS), st.integers(1, 5), st.sampled_from([0, 5, 700]))
def test_the_search_is_that_of_torch(lengths, search, kernels, batch_size, random_vocab):
    model = toy_model(vocab_size=random_vocab) if random_vocab else copying_model()
    sources, request = sentences(lengths, vocab_size=5 if random_vocab else 8), request_for(**search)
    found = engine_of(model, kernels=kernels).search(sources, request, batch_size)
    assert_same_hypotheses(found, TorchDecoder(model).search(sources, request, 32))


def datastores(count, model):
    """The second sentence has none."""
    generator, config = np.random.default_rng(0), model.config
    stores = [
        Datastore(
            generator.normal(0, 2, (size, config.d_model)).astype(np.float32),
            generator.normal(-3, 1, size).astype(np.float32),
            generator.integers(ABSTAINS, min(config.vocab_size, 9), size, np.int32),
        )
        for size in generator.integers(1, 150, count)
    ]
    return [None if place == 1 else store for place, store in enumerate(stores)]


@given(lengths, searches, st.sampled_from(KERNELS), st.sampled_from([0.5, 3.0, np.inf]))
def test_votes_and_a_margin_count_as_on_torch_in_a_search_and_in_a_forced_pass(lengths, search, kernels, margin):
    model, sources, request = toy_model(vocab_size=300), sentences(lengths, vocab_size=5), request_for(**search)
    request = dataclasses.replace(request, margin=margin)
    engine, stores = engine_of(model, kernels=kernels), datastores(len(sources), model)
    found = engine.search(sources, request, 2, stores)
    assert_same_hypotheses(found, TorchDecoder(model).search(sources, request, 32, stores))
    assume(all(len(own[0].tokens) > request.min_tokens for own in found))  # or the last could not have been the end
    for decoder in (engine, TorchDecoder(model)):
        passes = decoder.examine(sources, [own[0].tokens for own in found], request.search_settings(), (), stores)
        totals = [own[0].log_probability for own in found]
        np.testing.assert_allclose([sum(log_probs) for log_probs, _ in passes], totals, rtol=1e-4, atol=1e-3)


def test_states_and_votes_are_those_of_the_formula():
    model, (source, target), settings = toy_model(), sentences([7, 20]), request_for().search_settings()
    logits, (store,) = Reference(model).logits(source, target).detach().numpy(), datastores(1, model)
    for decoder in (engine_of(model), TorchDecoder(model)):
        (states,) = decoder.states([source], [target], settings)
        np.testing.assert_allclose(states @ model.lm_head.weight.detach().numpy().T, logits, atol=1e-3)
        expected = []
        for state, row, token in zip(states, logits, target, strict=True):
            weights = np.exp(store.keys @ state / np.linalg.norm(state) + store.biases)
            own = (1 + weights[store.tokens == ABSTAINS].sum()) * np.exp(row[token]) / np.exp(row).sum()
            expected.append(np.log((own + weights[store.tokens == token].sum()) / (1 + weights.sum())))
        np.testing.assert_allclose(
            decoder.examine([source], [target], settings, (), [store])[0][0], expected, atol=1e-3
        )
    with pytest.raises(ValueError, match="A token id"):
        engine_of(model).search([source], request_for(), 1, [store._replace(tokens=store.tokens + 50)])


@given(searches)
def test_samples_steer_it_as_they_steer_torch(search):
    model, sources, request = copying_model(), sentences([4, 9], vocab_size=8), request_for(**search)
    kinds = [functools.partial(Samples, source) for source in sources]
    assert_same_hypotheses(
        *(one.search_with(sources, request, kinds) for one in (engine_of(model), TorchDecoder(model)))
    )


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("kernels", KERNELS)
@pytest.mark.parametrize("d_model", [16, 320])  # the wide one's threads share each product
def test_batches_and_threads_change_no_bit(threads, kernels, int8, d_model):
    engine = engine_of(toy_model(d_model=d_model, vocab_size=600, decoder_layers=1), int8=int8, kernels=kernels)
    sources, request = sentences([*range(1, 12), 120]), request_for(num_beams=3, max_new_tokens=5)
    threads(1)
    alone = [engine.search([source], request, 1)[0] for source in sources]
    for count, batch_size in ((1, 5), (2, 32), (3, 1)):
        threads(count)
        assert engine.search(sources, request, batch_size) == alone


def test_several_threads_can_share_an_engine(threads):
    threads(2)
    engine, request = engine_of(copying_model()), request_for(num_beams=4)
    batches = [sentences([3, 9, 14], seed, vocab_size=8) for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda batch: engine.search(batch, request, 2), batches))
    assert found == [engine.search(batch, request, 2) for batch in batches]


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ([4, 50], {}, "token id must be from 0 to 49, but is 50"),
        ([-1], {}, "token id"),
        ([], {}, "number of tokens"),
        ([4] * 8193, {}, "from 1 to (8192|16384), but is (8193|16386)"),
        ([4], {"bad_words_ids": [[50]]}, "token id"),
        ([4], {"eos_token_id": 50}, "start and end token"),
        ([4], {"decoder_start_token_id": -1}, "start and end token"),
    ],
)
def test_bad_input_is_refused(source, settings, message):
    engine, request = engine_of(toy_model()), request_for(**settings)
    with pytest.raises(ValueError, match=message):
        engine.search([[4], source], request, 32)
    with pytest.raises(ValueError, match=message):
        engine.examine([[4]], [source * 2], request.search_settings(), [(0, 0)])


def test_learned_positions_are_never_overrun():
    engine = engine_of(toy_model(position_encoding="learned", max_learned_positions=6))
    request = request_for(min_new_tokens=99, max_new_tokens=99)
    assert len(engine.search([[4] * 6], request, 1)[0][0].tokens) == 6
    for source, target in (([4] * 7, [4]), ([4], [4] * 7)):
        with pytest.raises(ValueError, match="from 1 to 6, but is 7"):
            engine.examine([source], [target], request.search_settings(), ())


def test_weights_of_another_shape_are_refused():
    model = toy_model()
    model.config.d_ff += 1
    with pytest.raises(ValueError, match=r"fc1.bias has the shape \(24,\), but config.json says \(25,\)"):
        engine_of(model)


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize(
    "name", ["encoder.layers.0.feed_forward.fc1.weight", "decoder.layers.1.self_attn_layer_norm.bias"]
)
def test_damaged_weights_raise(name, value, int8):
    model = toy_model()
    model.get_parameter(name).data.view(-1)[5:30] = value
    for kernels in KERNELS:
        with pytest.raises(FloatingPointError, match="not finite"):
            engine_of(model, int8=int8, kernels=kernels).search(sentences([5]), request_for(), 1)


def test_an_error_in_a_beam_of_python_s_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(Samples, "propose", lambda _, log_probs: log_probs[0, 99])
    kind = functools.partial(Samples, [4])
    with pytest.raises(IndexError, match="99"):
        engine_of(toy_model()).search_with([[4]], request_for(num_beams=2), [kind])


@only_on_linux
def test_ctrl_c_stops_a_search_that_would_never_end_and_the_engine_goes_on(threads):
    threads(2)
    engine, before = engine_of(toy_model()), threading.active_count()
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()  # it needs the GIL
    with pytest.raises(KeyboardInterrupt):
        engine.search(sentences([5] * 4), request_for(min_new_tokens=10**9, max_new_tokens=10**9), 1)
    while threading.active_count() > before:
        time.sleep(0.01)
    assert len(engine.search([[4]], request_for(max_new_tokens=1), 1)[0]) == 1
