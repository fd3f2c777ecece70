import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from reference import Reference
from torch import nn
from torch.testing import assert_close
from toys import batch_of, gradients, padded, sentences, toy_model

from vanilla_transformer import VanillaTransformerConfig, VanillaTransformerModel
from vanilla_transformer.model.modeling_vanilla import sinusoids

SOURCES, TARGETS = sentences([3, 17, 9, 1, 12]), sentences([11, 2, 20, 5, 1], seed=1)
VARIATIONS = [
    {},
    {"num_heads": 1},
    {"num_heads": 3, "d_k": 4, "d_v": 7},
    {"position_encoding": "learned"},
    {"position_encoding": "none"},
    {"scale_attention": False},
    {"normalize_before": True},
    {"encoder_layers": 3, "decoder_layers": 1},
]


@pytest.mark.parametrize(
    ("settings", "count"), [({}, 63_082_496), ({"d_model": 1024, "d_ff": 4096, "num_heads": 16}, 214_245_376)]
)
def test_base_and_big_have_the_papers_size(settings, count):
    with torch.device("meta"):
        assert VanillaTransformerModel(VanillaTransformerConfig(**settings)).num_parameters() == count


@pytest.mark.parametrize(
    "setting",
    [{"d_model": 100}, {"num_heads": 0}, {"dropout": 1.0}, {"d_k": -1}, {"position_encoding": "rotary"},
     {"encoder_layers": 2.5}, {"pad_token_id": 37000}, {"tie_word_embeddings": False}],
)  # fmt: skip
def test_an_impossible_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        VanillaTransformerConfig(**setting)


@pytest.mark.parametrize("settings", VARIATIONS)
def test_logits_loss_and_gradients_match_the_reference(settings, either_path):
    model = toy_model(**settings).train()
    output, reference = model(**batch_of(SOURCES, TARGETS), label_smoothing=0.1), Reference(model)
    for row, (source, target) in enumerate(zip(SOURCES, TARGETS, strict=True)):
        assert_close(output.logits[row, : len(target)], reference.logits(source, target))
        assert not output.logits[row, len(target) :].any()
    expected = reference.loss(SOURCES, TARGETS, 0.1)
    assert_close(output.loss, expected)
    assert_close(gradients(output.loss, model), gradients(expected, model))


@given(st.lists(st.tuples(st.integers(1, 40), st.integers(1, 40)), min_size=1, max_size=5), st.booleans())
def test_padding_never_changes_a_sentences_logits(lengths, pad_left):
    model = toy_model()
    sources, targets = (sentences(side) for side in zip(*lengths, strict=True))
    logits = model(**batch_of(sources, targets, side="left" if pad_left else "right")).logits
    assert_close(logits[0, : len(targets[0])], model(**batch_of(sources[:1], targets[:1])).logits[0])


def test_padding_anywhere_in_the_target_changes_nothing(either_path):
    model, real = toy_model(), torch.tensor([[0, 0, 1, 1, 0, 1, 0]], dtype=torch.bool)
    source, target = padded(SOURCES[:1]), padded(sentences([7])).where(real, -100)
    logits = model(source, None, target, real).logits
    assert_close(logits[real], model(source, None, target[real][None]).logits[0])
    assert not logits[~real].any()


def test_wide_float32_layers_match_the_reference(either_cpu):
    """Large enough for the CPU's own kernels to be chosen."""
    model = toy_model(dtype=torch.float32, d_model=128, d_ff=256, vocab_size=600, encoder_layers=1, decoder_layers=1)
    sources, targets = sentences(range(10, 30)), sentences(range(30, 10, -1), seed=1)
    loss, expected = model.train()(**batch_of(sources, targets)).loss, Reference(model).loss(sources, targets)
    assert_close(loss, expected)
    assert_close(gradients(loss, model), gradients(expected, model), atol=2e-5, rtol=1e-3)


def test_a_loss_of_the_callers_own_reaches_the_weights_through_the_logits():
    model = toy_model().train()
    batch = batch_of(SOURCES, TARGETS)
    output = model(**batch)
    smoothed = nn.functional.cross_entropy(output.logits.transpose(1, 2), batch["labels"], label_smoothing=0.2)
    reference = Reference(model)
    expected = reference.loss(SOURCES, TARGETS, 0.2) + 3 * reference.loss(SOURCES, TARGETS)
    assert_close(gradients(smoothed + 3 * output.loss, model), gradients(expected, model))


def torch_layer(ours, kind):
    layer = kind(16, 2, 24, dropout=0.0, batch_first=True, dtype=torch.float64)
    norms = [module for module in ours.children() if isinstance(module, nn.LayerNorm)]
    pairs = [(getattr(layer, f"norm{index}"), norm) for index, norm in enumerate(norms, 1)]
    pairs += [(layer.linear1, ours.feed_forward.fc1), (layer.linear2, ours.feed_forward.fc2)]
    attentions = [(layer.self_attn, ours.self_attn, [ours.self_attn.qkv_proj])]
    if kind is nn.TransformerDecoderLayer:
        attentions.append((layer.multihead_attn, ours.source_attn, [ours.source_attn.q_proj, ours.source_attn.kv_proj]))
    for theirs, own, projections in attentions:
        theirs.in_proj_weight.data = torch.cat([projection.weight for projection in projections])
        theirs.in_proj_bias.data = torch.cat([projection.bias for projection in projections])
        pairs.append((theirs.out_proj, own.out_proj))
    for theirs, own in pairs:
        theirs.load_state_dict(own.state_dict())
    return layer


def test_logits_match_pytorchs_own_layers():
    model, source, target = toy_model(), padded(SOURCES), padded(TARGETS)
    memory, x = (model.lm_head.weight[ids] * 4 + sinusoids(ids.shape[1], 16) for ids in (source, target))
    for layer in model.encoder.layers:
        memory = torch_layer(layer, nn.TransformerEncoderLayer)(memory, src_key_padding_mask=source == 0)
    future = nn.Transformer.generate_square_subsequent_mask(target.shape[1], dtype=torch.float64)
    for layer in model.decoder.layers:
        x = torch_layer(layer, nn.TransformerDecoderLayer)(x, memory, future, memory_key_padding_mask=source == 0)
    assert_close(model(**batch_of(SOURCES), decoder_input_ids=target).logits, x @ model.lm_head.weight.T)


def test_sinusoids_are_interleaved_and_have_no_ceiling():
    expected = [math.sin(5000), math.cos(5000), math.sin(50), math.cos(50)]
    assert sinusoids(5001, 4)[5000].tolist() == pytest.approx(expected)
    assert toy_model().get_encoder()(padded(sentences([3000]))).last_hidden_state.isfinite().all()


def test_learned_positions_name_their_ceiling():
    with pytest.raises(ValueError, match="max_learned_positions"):
        toy_model(position_encoding="learned", max_learned_positions=8)(**batch_of(SOURCES, TARGETS))


@pytest.mark.parametrize("normalize_before", [False, True])
def test_all_three_kinds_of_attention_and_the_hidden_states_are_given(normalize_before):
    model = toy_model(normalize_before=normalize_before)
    output = model(**batch_of(SOURCES, TARGETS), output_attentions=True, output_hidden_states=True)
    reference = Reference(model)
    assert_close(output.logits[0, :11], reference.logits(SOURCES[0], TARGETS[0]))
    for weights, name, queries, keys in (
        (output.encoder_attentions, "encoder.layers.1.self_attn", 3, 3),
        (output.decoder_attentions, "decoder.layers.1.self_attn", 11, 11),
        (output.cross_attentions, "decoder.layers.1.source_attn", 11, 3),
    ):
        assert_close(weights[1][0, :, :queries, :keys], torch.stack(reference.attention_weights[name]))
        assert not weights[1][0, :, :queries, keys:].any()
    assert (len(output.encoder_hidden_states), len(output.decoder_hidden_states)) == (3, 4)
    assert_close(output.encoder_hidden_states[-1][0, :3], reference.encode(SOURCES[0]))
    assert_close(output.decoder_hidden_states[-1] @ model.lm_head.weight.T, output.logits)


@pytest.mark.parametrize("setting", ["dropout", "attention_dropout", "activation_dropout"])
def test_each_dropout_acts_in_training_only(setting, either_path):
    batch = batch_of(SOURCES, TARGETS)
    model, plain = toy_model(**{setting: 0.3}), toy_model()(**batch).loss
    assert_close(model(**batch).loss, plain)
    assert model.train()(**batch).loss != model(**batch).loss


def test_gradient_checkpointing_gives_the_same_gradients_with_dropout(either_path):
    model, found = toy_model(dropout=0.2, attention_dropout=0.1).train(), []
    for _ in range(2):
        torch.manual_seed(1)
        found.append(gradients(model(**batch_of(SOURCES, TARGETS)).loss, model))
        model.gradient_checkpointing_enable({"use_reentrant": False})
    assert_close(*found)


def test_the_loss_follows_num_items_in_batch_and_ignores_masked_labels(either_path):
    model, batch = toy_model(), batch_of(SOURCES, TARGETS)
    assert_close(model(**batch, num_items_in_batch=2 * sum(map(len, TARGETS))).loss, model(**batch).loss / 2)
    inputs = model.prepare_decoder_input_ids_from_labels(batch["labels"])
    batch["labels"][:, :3] = -100
    logits = model(**batch_of(SOURCES), decoder_input_ids=inputs).logits
    expected = nn.functional.cross_entropy(logits.transpose(1, 2), batch["labels"])
    assert_close(model(**batch, decoder_input_ids=inputs).loss, expected)


def test_a_call_with_no_decoder_input_encodes_or_in_training_says_what_to_pass():
    model, batch = toy_model(), batch_of(SOURCES)
    assert torch.equal(model(**batch).last_hidden_state, model.get_encoder()(**batch).last_hidden_state)
    with pytest.raises(ValueError, match="labels or decoder_input_ids"):
        model.train()(**batch)


def test_bfloat16_autocast_stays_close_to_float32(either_path):
    model, batch = toy_model(dtype=torch.float32).train(), batch_of(SOURCES, TARGETS)
    exact = model(**batch).loss
    with torch.autocast("cpu", torch.bfloat16):
        loss = model(**batch).loss
    assert_close(loss, exact, rtol=0.02, atol=0)
    found, wanted = (torch.cat([g.flatten() for g in gradients(x, model).values()]) for x in (loss, exact))
    assert torch.cosine_similarity(found, wanted, dim=0) > 0.98
