"""The paths that only a CUDA GPU can run, against the CPU or plain torch."""

import contextlib
import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from toys import FRENCH_MODEL, batch_of, copying_model, gradients, sentences, toy_model
from vanilla_training.corpus.batching import Sentences, TokenPairs, updates_from
from vanilla_training.optim.updates import SummedLoss, Updater
from vanilla_training.run.ranks import Ranks
from vanilla_training.settings.presets import fast_settings
from vanilla_training.settings.recipes import Recipe

from vanilla_transformer import Translator
from vanilla_transformer.speed.install import speed_up

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


def token_pairs(source_lengths, target_lengths):
    return TokenPairs(Sentences.of(sentences(source_lengths)), Sentences.of(sentences(target_lengths, seed=1)))


PAIRS = token_pairs(range(1, 40), range(40, 1, -1))


def wide_model(**settings):
    return toy_model(dtype=torch.float32, **{"d_model": 128, **settings}).train()


def loss_and_gradient(model, dtype, pairs=PAIRS):
    loss = SummedLoss(model)(pairs.micro_batch(np.arange(len(pairs)), 0), 0.1, dtype)
    return loss.item(), {name: gradient.cpu() for name, gradient in gradients(loss, model).items()}


def assert_near(found, expected, tolerance):
    assert found[0] == pytest.approx(expected[0], rel=tolerance / 10)
    errors = {name: (found[1][name] - exact).norm() / exact.norm() for name, exact in expected[1].items()}
    assert all(error < tolerance for error in errors.values()), errors


def on_gpu(batch):
    return {name: tensor.cuda() for name, tensor in batch.items()}


@contextlib.contextmanager
def never_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize(
    ("switch", "dtype", "tolerance"),
    [
        (None, torch.float32, 1e-3),
        *((switch, torch.float16, 0.05) for switch in (None, "varlen_attention")),
        *((switch, torch.bfloat16, 0.15) for switch in (None, "compile")),
    ],
)
def test_the_loss_and_gradients_are_those_of_the_cpu(switch, dtype, tolerance):
    speed_up(model := wide_model().cuda(), **{switch: True} if switch else {})
    assert_near(loss_and_gradient(model, dtype), loss_and_gradient(wide_model(), torch.float32), tolerance)


@pytest.mark.parametrize(
    ("settings", "lengths"),
    [
        ({}, ([1, 2], [1, 3])),
        ({}, ([32, 64, 160], [33, 200, 5])),  # only one side has filler rows
        ({}, ([33, 200, 5], [32, 64, 160])),
        ({"d_model": 48, "num_heads": 3, "vocab_size": 5001, "output_bias": True}, ([9, 70], [40, 4])),
        ({"d_k": 24, "d_v": 8}, ([9, 70], [40, 4])),
    ],
)
def test_half_precision_takes_any_shape(settings, lengths):
    pairs, model = token_pairs(*lengths), wide_model(activation="gelu", **settings)
    expected = loss_and_gradient(model, torch.float32, pairs)
    assert_near(loss_and_gradient(model.cuda(), torch.float16, pairs), expected, 0.02)


def test_gradient_checkpointing_repeats_the_same_dropout():
    results = []
    for checkpointing in (False, True):
        recipe = Recipe().changed(gradient_checkpointing=checkpointing)
        model = Updater(wide_model(dropout=0.3), recipe, Ranks().accelerator).model
        torch.manual_seed(0)
        results.append(loss_and_gradient(model, torch.bfloat16))
    assert_near(*results, 0.02)


def test_a_stock_script_gets_the_loss_of_its_logits():
    model, batch = wide_model().cuda(), on_gpu(batch_of(sentences([5, 40]), sentences([33, 2])))
    with torch.autocast("cuda", torch.bfloat16):
        output = model(**batch)
    output.loss.backward()
    expected = F.cross_entropy(output.logits.float().flatten(0, 1), batch["labels"].flatten())
    assert output.loss.item() == pytest.approx(expected.item(), rel=1e-4)
    assert all(weight.grad.isfinite().all() for weight in model.parameters())


@pytest.mark.parametrize("settings", [{}, {"precision": "fp16"}, fast_settings(Recipe()) | {"token_dropout": 0.1}])
def test_updates_learn_without_waiting_for_the_gpu(settings):
    recipe = Recipe().changed(**settings | {"warmup_steps": 5, "peak_learning_rate": 2e-3})
    updater, updates = Updater(wide_model(), recipe, Ranks().accelerator), updates_from((0, 0), PAIRS, recipe, 0)
    first = updater.update(next(updates), 1)
    with never_waiting():
        results = [updater.update(next(updates), step) for step in range(2, 30)]
    assert results[-1][0] < 0.8 * first[0]


def test_an_update_that_does_not_fit_is_repeated_in_pieces(capsys):
    pairs, recipe = token_pairs([50] * 500, [50] * 500), Recipe().changed(precision="fp32", adam_epsilon=1e-3)
    updaters = [Updater(wide_model(d_ff=4096), recipe, Ranks().accelerator) for _ in range(2)]
    update = next(updates_from((0, 0), pairs, updaters[0].recipe, 0))
    expected = updaters[0].update(update, 1000)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 1e9) / torch.cuda.mem_get_info()[1])
    try:
        torch.testing.assert_close(updaters[1].update(update, 1000), expected, rtol=1e-4, atol=0)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "repeating update 1,000" in capsys.readouterr().err
    torch.testing.assert_close(*(updater.model.state_dict() for updater in updaters))


@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("settings", [{"num_beams": 1}, {"num_beams": 4}, {"num_beams": 3, "min_new_tokens": 45}])
def test_search_finds_what_it_finds_on_the_cpu(settings, graphs):
    model, batch = copying_model(), batch_of(sentences([3, 17, 9, 1, 12], vocab_size=8))
    expected = model.generate(**batch, **settings)
    speed_up(model, cuda_graphs=graphs)
    model.to(f"cuda:{torch.cuda.device_count() - 1}")
    found = model.generate(**{name: tensor.to(model.device) for name, tensor in batch.items()}, **settings)
    assert torch.equal(found.cpu(), expected)


def test_searches_share_their_memory_and_suit_threads_and_other_graphs():
    model, batch = copying_model().cuda(), on_gpu(batch_of(sentences([3, 17, 9], vocab_size=8)))
    speed_up(model, cuda_graphs=True)
    expected, reserved = [model.generate(**batch) for _ in range(3)][-1], torch.cuda.memory_reserved()
    assert all(torch.equal(model.generate(**batch), expected) for _ in range(40))
    assert torch.cuda.memory_reserved() == reserved
    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda _: torch.equal(model.generate(**batch), expected), range(30)))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        noise = torch.rand(99, device="cuda")
    graph.replay()
    assert noise.std() > 0.1


def test_a_translator_gives_the_text_of_the_cpu(french):
    texts = ["Le chien est <b>noir</b>. Je suis fatigué.", "Où est la gare ?"]
    for options in ({}, {"glossary": {"chien": "hound"}}):
        on_cpu = Translator(french.model, french.tokenizer, **options)
        translator = Translator(copy.deepcopy(french.model).cuda(), french.tokenizer, **options)
        assert translator.translate(texts) == on_cpu.translate(texts)
    for precision in ("bf16", "fp16"):
        assert Translator.from_pretrained(FRENCH_MODEL, precision=precision).translate(texts) == french.translate(texts)
