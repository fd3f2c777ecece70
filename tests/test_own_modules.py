"""As a researcher works: what they hook or replace takes effect everywhere, and sees whole sentences."""

import copy
import gc
import math
import threading
import weakref
from collections import Counter

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from toy_runs import events, train_arguments, weights
from toys import batch_of, copying_model, gradients, sentences, toy_model
from vanilla_training.corpus.batching import Sentences, TokenPairs
from vanilla_training.optim.updates import SummedLoss

from vanilla_transformer import Translator, VanillaTransformerModel
from vanilla_transformer.model import modeling_vanilla as paper
from vanilla_transformer.speed import beam_cache

SOURCES, TARGETS = sentences([3, 17, 9], vocab_size=8), sentences([11, 2, 20], seed=1)
PLACES = [
    *("encoder", "encoder.layers.1", "encoder.layers.0.self_attn", "encoder.layers.0.feed_forward.fc1"),
    *("decoder", "decoder.layers.2", "decoder.layers.0.source_attn", "decoder.layers.1.feed_forward"),
    *("decoder.dropout", "decoder.positions", "decoder.embed_tokens", "lm_head"),
]


class Smeared(paper.FeedForward):
    """A causal convolution: each position also reads the one before."""

    def forward(self, x):
        return super().forward(x + 2 * nn.functional.pad(x, (0, 0, 1, -1)))


class Sharpened(paper.SelfAttention):
    def attend(self, q, k, v, mask):
        return super().attend(4 * q, k, v, mask)


class Muffled(paper.SourceAttention):
    def forward(self, *arguments):
        return super().forward(*arguments) / 4


SUBCLASSES = [Smeared, Sharpened, Muffled]


def with_subclass(model, subclass):
    for name, module in list(model.named_modules()):
        if type(module) is subclass.__base__:
            own = subclass(model.config, *([] if subclass is Smeared else [module.layer_index])).to(model.dtype)
            own.load_state_dict(module.state_dict())
            model.set_submodule(name, own.eval())
    return model


def trainers_loss(model):
    batch = TokenPairs(Sentences.of(SOURCES), Sentences.of(TARGETS)).micro_batch(torch.arange(3).numpy(), 0)
    return SummedLoss(model)(batch, 0.1, torch.float32)


def greedy_by_whole_passes(model, source, steps):
    tokens = [1]
    while len(tokens) <= steps and tokens[-1] != 2:
        tokens.append(int(model(torch.tensor([source]), None, torch.tensor([tokens])).logits[0, -1].argmax()))
    return tokens


@pytest.mark.parametrize("subclass", SUBCLASSES)
def test_a_subclass_decides_the_loss_and_the_search_and_no_sentence_leaks_into_another(subclass):
    model = with_subclass(copying_model(), subclass)
    alone = sum(
        model(**batch_of([source], [target]), label_smoothing=0.1, num_items_in_batch=1).loss
        for source, target in zip(SOURCES, TARGETS, strict=True)
    )
    assert_close(trainers_loss(model), alone)
    assert_close(gradients(trainers_loss(model), model), gradients(alone, model))
    assert abs(alone - trainers_loss(copying_model())) > 0.1
    for stock in ({}, {"repetition_penalty": 1 + 1e-12}):
        rows = model.generate(**batch_of(SOURCES), max_new_tokens=12, **stock).tolist()
        for source, row in zip(SOURCES, rows, strict=True):
            expected = greedy_by_whole_passes(model, source, 12)
            assert row[: len(expected)] == expected


@pytest.mark.parametrize("subclass", SUBCLASSES)
def test_a_subclass_takes_effect_in_a_translator(french, subclass):
    own = Translator(with_subclass(copy.deepcopy(french.model), subclass), french.tokenizer, beam_size=2, raw=True)
    (found,) = own.translate_with_details(["Le chat dort.", "Oui."], confidences=True)[0].translations
    assert found.log_probability == pytest.approx(sum(math.log(p) for _, p in found.confidences), abs=1e-3)
    assert abs(found.log_probability - french.score("Le chat dort.", found.text).log_probability) > 0.01


def test_the_train_command_runs_subclasses_and_hooks(tmp_path, command, monkeypatch):
    command(*train_arguments(tmp_path, "stock", max_steps=2, dropout=0.0))
    for subclass in SUBCLASSES:
        with monkeypatch.context() as patch:
            patch.setattr(paper, subclass.__base__.__name__, subclass)
            command(*train_arguments(tmp_path, subclass.__name__, max_steps=2, dropout=0.0))
        assert events(tmp_path / subclass.__name__, "loss")[1] != pytest.approx(events(tmp_path / "stock", "loss")[1])

    calls, build = Counter(), VanillaTransformerModel.__init__

    def build_hooked(self, config):
        build(self, config)
        for module in (self, self.encoder, self.decoder, self.decoder.layers[0]):
            module.register_forward_hook(lambda module, *_: calls.update([(type(module), module.training)]))

    monkeypatch.setattr(VanillaTransformerModel, "__init__", build_hooked)
    command(*train_arguments(tmp_path, "hooked", max_steps=2, dropout=0.0))
    assert len(calls) == 8 and {count for (_, training), count in calls.items() if training} == {2}
    assert events(tmp_path / "hooked", "loss") == pytest.approx(events(tmp_path / "stock", "loss"), rel=1e-4)


@pytest.mark.parametrize("place", PLACES)
def test_a_hook_fires_everywhere_sees_a_batch_of_sequences_and_changes_no_result(french, place):
    model, shapes = copy.deepcopy(french.model), []
    hooked = model.get_submodule(place)

    def watch(module, _, output):
        assert module is hooked
        shapes.append((output if torch.is_tensor(output) else output[0]).shape)

    hooked.register_forward_hook(watch)
    texts = ["Oui.", "Le chat dort.", "Il pleut."]
    uses = [
        lambda model: trainers_loss(model).item(),
        lambda model: model(**batch_of(SOURCES, TARGETS)).loss.item(),
        lambda model: model.generate(**batch_of(SOURCES), max_new_tokens=5).flatten().tolist(),
        lambda model: Translator(model, french.tokenizer).translate_with_details(texts)[1].translations[0].score,
        lambda model: Translator(model, french.tokenizer).score(["Oui."] * 3, ["Yes."] * 3)[0].score,
    ]
    for use in uses:
        shapes.clear()
        assert use(model) == pytest.approx(use(french.model), rel=1e-4)
        assert shapes[0][0] == 3 and {len(shape) for shape in shapes} == {3}


def test_a_subclass_of_the_model_and_a_patched_forward_are_not_skipped(monkeypatch):
    class Biased(VanillaTransformerModel):
        def forward(self, **arguments):
            output = super().forward(**arguments)
            output.logits[..., 7] += 100
            return output

    assert set(
        Biased(toy_model().config).generate(**batch_of(SOURCES), max_new_tokens=3)[:, 1:].flatten().tolist()
    ) == {7}
    expected = trainers_loss(with_subclass(toy_model(), Muffled))
    forward = paper.SourceAttention.forward
    monkeypatch.setattr(paper.SourceAttention, "forward", lambda *arguments: forward(*arguments) / 4)
    assert_close(trainers_loss(toy_model()), expected)


@pytest.mark.parametrize(
    ("place", "replacement"),
    [
        ("decoder.layers.0.dropout", lambda _: nn.Identity()),
        ("decoder.layers.0.feed_forward", lambda _: nn.ReLU()),
        ("encoder.layers.0.feed_forward.fc1", lambda _: nn.Sequential(nn.Linear(16, 24), nn.Sigmoid()).double()),
        ("decoder.layers.1.source_attn.attention.softmax", lambda _: nn.ReLU()),
        ("decoder.layers.1", lambda model: model.decoder.layers[0]),
        ("decoder.layers", lambda model: model.decoder.layers[1:]),
    ],
)
def test_torchs_own_modules_and_rearranged_layers_are_honoured_too(monkeypatch, place, replacement):
    model = copying_model()
    model.set_submodule(place, replacement(model))
    with monkeypatch.context() as plain:
        plain.setenv("VANILLA_TRANSFORMER_PLAIN", "1")
        loss, expected = trainers_loss(model), greedy_by_whole_passes(model, SOURCES[1], 12)
    assert_close(trainers_loss(model), loss)
    assert model.generate(torch.tensor(SOURCES[1:2]), max_new_tokens=12).tolist() == [expected]


def summed(forward):
    return lambda *arguments: forward(*arguments).cumsum(1)


class SummingLinear(nn.Linear):
    forward = summed(nn.Linear.forward)


def patch_attend(model, patch):
    attend = paper.MultiHeadAttention.attend
    patch.setattr(paper.MultiHeadAttention, "attend", lambda *arguments: -attend(*arguments))


def patch_one_forward(model, patch):
    module = model.decoder.layers[0].feed_forward
    module.forward = summed(module.forward)


def patch_masks(model, patch):
    masks = model.decoder.masks
    model.decoder.masks = lambda *given: (masks(*given)[0], masks(*given)[1].index_fill(3, torch.tensor(0), -9))


def patch_loss(model, patch):
    model.summed_loss = lambda logits, *_: logits[:, 0].sum() * model.decoder.embed_tokens.weight.norm()


def subclass_head(model, patch):
    model.lm_head.__class__ = SummingLinear


def patch_sinusoids(model, patch):
    patch.setattr(paper, "sinusoids", lambda *shape: torch.ones(shape))


def narrow_one_layer(model, patch):
    model.decoder.layers[1] = paper.DecoderLayer(toy_model(num_heads=4).config, 1).double()


@pytest.mark.parametrize(
    "change",
    [patch_attend, patch_one_forward, patch_masks, patch_loss, patch_sinusoids, subclass_head, narrow_one_layer],
)
def test_patches_give_what_the_plain_model_gives(monkeypatch, change):
    model = copying_model()
    change(model, monkeypatch)
    with monkeypatch.context() as plain:
        plain.setenv("VANILLA_TRANSFORMER_PLAIN", "1")
        loss, expected = trainers_loss(model), greedy_by_whole_passes(model, SOURCES[1], 12)
    assert_close(trainers_loss(model), loss)
    assert model.generate(torch.tensor(SOURCES[1:2]), max_new_tokens=12).tolist() == [expected]


def test_a_layer_with_buffers_and_idle_weights_trains_and_resumes(tmp_path, command, monkeypatch):
    class Counting(paper.FeedForward):
        def __init__(self, config):
            super().__init__(config)
            self.register_buffer("calls", torch.tensor(0))
            self.unused = nn.Linear(16, 16)
            self.fc1.requires_grad_(False)

        def forward(self, x):
            self.calls += self.training
            return super().forward(x)

    monkeypatch.setattr(paper, "FeedForward", Counting)
    for steps in (2, 3):
        command(*train_arguments(tmp_path, max_steps=steps))
    assert weights(tmp_path / "run" / "checkpoints" / "step-3")["encoder.layers.0.feed_forward.calls"] == 3


def test_attention_that_gives_no_weights_is_reported():
    model = toy_model()
    model.decoder.layers[0].source_attn.attention.forward = nn.functional.scaled_dot_product_attention
    with pytest.warns(UserWarning, match="never called its `softmax`"):
        assert len(model(**batch_of(SOURCES, TARGETS), output_attentions=True).cross_attentions) == 2


def test_a_hook_on_all_modules_fires_for_each():
    model, seen = toy_model(), set()
    with nn.modules.module.register_module_forward_hook(lambda module, *_: seen.add(module)):
        trainers_loss(model)
    assert seen >= {module for module in model.modules() if not isinstance(module, nn.ModuleList)}


@pytest.mark.parametrize(
    ("hooked", "expected"), [(None, {2}), ("encoder.embed_tokens", {2}), ("encoder.layers.0", {2, 3})]
)
def test_padding_is_skipped_wherever_it_would_not_show(monkeypatch, hooked, expected):
    model, dimensions, normalise = toy_model(), set(), torch.layer_norm
    monkeypatch.setattr(torch, "layer_norm", lambda x, *rest: dimensions.add(x.dim()) or normalise(x, *rest))
    if hooked:
        model.get_submodule(hooked).register_forward_hook(lambda *_: None)
    for use in (trainers_loss, lambda model: model(**batch_of(SOURCES, TARGETS))):
        dimensions.clear()
        use(model)
        assert dimensions == expected
    dimensions.clear()
    model.generate(**batch_of(SOURCES), max_new_tokens=2)
    assert dimensions == expected


def test_a_search_frees_its_cache_without_the_garbage_collector(monkeypatch):
    caches = []
    build = beam_cache.BeamCache.__init__
    monkeypatch.setattr(beam_cache.BeamCache, "__init__", lambda *given: caches.append(given[0]) or build(*given))
    gc.disable()
    try:
        toy_model().generate(**batch_of(SOURCES), max_new_tokens=2)
        cache = weakref.ref(caches.pop())
        assert cache() is None
    finally:
        gc.enable()


def test_attention_weights_are_not_mixed_up_with_another_threads():
    model, batch, main = toy_model(), batch_of(SOURCES, TARGETS), threading.get_ident()
    expected = model(**batch, output_attentions=True).cross_attentions

    def interrupt(*_):
        if threading.get_ident() == main:
            (other := threading.Thread(target=model, kwargs=batch_of(SOURCES[:1], TARGETS[:1]))).start()
            other.join()

    model.decoder.layers[0].register_forward_hook(interrupt)
    assert_close(model(**batch, output_attentions=True).cross_attentions, expected)
