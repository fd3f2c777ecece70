"""The recurrent and convolutional models against their plain forms."""

import pytest
import torch
from baseline_reference import PlainConvolutional, PlainRecurrent
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from toys import END, batch_of, gradients, padded, sentences, shaken
from transformers import AutoModel, AutoModelForSeq2SeqLM
from vanilla_training.corpus.batching import Sentences, TokenPairs
from vanilla_training.optim.updates import SummedLoss

from vanilla_transformer.model.baseline_conv import ConvolutionalModel
from vanilla_transformer.model.baseline_rnn import RecurrentConfig, RecurrentModel

SHAPE = {"vocab_size": 20, "d_model": 8, "d_hidden": 12, "encoder_layers": 2, "decoder_layers": 3, "dropout": 0.0}
KINDS = {
    "lstm": (RecurrentModel, {"cell": "lstm"}),
    "gru": (RecurrentModel, {"cell": "gru", "decoder_layers": 1}),
    "lstm-attention": (RecurrentModel, {"attention": True, "cell": "lstm", "decoder_layers": 2}),
    "gru-attention": (RecurrentModel, {"attention": True, "cell": "gru"}),
    "conv": (ConvolutionalModel, {}),
    "conv-5": (ConvolutionalModel, {"kernel_size": 5}),
    "conv-1": (ConvolutionalModel, {"kernel_size": 1}),
}
SOURCES, TARGETS = sentences([1, 11, 6], vocab_size=20), sentences([7, 1, 12], seed=1, vocab_size=20)


def build(kind, dtype=torch.float64, **changes):
    model_class, settings = KINDS[kind]
    torch.manual_seed(0)
    return shaken(model_class(model_class.config_class(**{**SHAPE, **settings, **changes})), dtype)


def plain(model):
    return (PlainRecurrent if isinstance(model, RecurrentModel) else PlainConvolutional)(model)


@pytest.fixture(params=KINDS)
def model(request):
    return build(request.param)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_padded_batch_gives_the_plain_loss_and_gradients(model, side):
    loss, expected = model(**batch_of(SOURCES, TARGETS, side)).loss, plain(model).loss(SOURCES, TARGETS)
    assert_close(loss, expected)
    assert_close(gradients(loss, model), gradients(expected, model))


def test_the_trainers_path_gives_them_too(model):
    batch = TokenPairs(Sentences.of(SOURCES), Sentences.of(TARGETS)).micro_batch(torch.arange(3).numpy(), 0)
    loss = SummedLoss(model)(batch, 0.1, torch.float32) / batch.target_tokens
    expected = plain(model).loss(SOURCES, TARGETS, smoothing=0.1)
    assert_close(loss, expected)
    assert_close(gradients(loss, model), gradients(expected, model))


@pytest.mark.parametrize("kind", ["gru", "lstm-attention", "conv"])
@given(data=st.data())
def test_padding_changes_nothing_wherever_it_is_and_whatever_it_holds(kind, data):
    model, masks = build(kind), st.lists(st.booleans(), min_size=9, max_size=9).filter(any)
    source, target = torch.randint(20, (2, 1, 9))
    real, visible = (torch.tensor([data.draw(masks)]) for _ in range(2))
    alone = model(source[real][None], decoder_input_ids=target[visible][None]).logits[0]
    assert_close(model(source, real, target, visible).logits[visible], alone)


def test_decoding_step_by_step_equals_the_teacher_forced_pass(model):
    """Beams swap and sentences leave, as they do in a search."""
    batch = batch_of(SOURCES)
    stepper = model.runner.start_decoding(model, batch["input_ids"], batch["attention_mask"].bool(), 3)
    rows, prefixes = [0, 1, 2], [[[]]] * 3
    tokens, parents = torch.ones(3, 1, dtype=torch.long), torch.zeros(3, 1, dtype=torch.long)
    for step in range(7):
        logits = stepper.step(tokens, parents)
        steps = zip(prefixes, parents.tolist(), tokens.tolist(), strict=True)
        prefixes = [[[*old[p], t] for p, t in zip(ps, ts, strict=True)] for old, ps, ts in steps]
        for row, beams, found in zip(rows, prefixes, logits, strict=True):
            forced = model(torch.tensor([SOURCES[row]] * len(beams)), decoder_input_ids=torch.tensor(beams))
            assert_close(found, forced.logits[:, -1])
        if step == 3:
            stepper.keep([2, 1])
            rows, prefixes = [2, 1], [prefixes[2], prefixes[1]]
        parents, tokens = torch.randint(tokens.shape[1], (len(rows), 3)), torch.randint(20, (len(rows), 3))


@pytest.mark.parametrize("beam", [1, 3])
def test_generate_finds_what_the_plain_search_finds(model, beam):
    found = model.generate(**batch_of(SOURCES), num_beams=beam, max_new_tokens=5)
    expected = [[1, *plain(model).search(source, beam, 0.6, 5)[0][1]] for source in SOURCES]
    assert found.tolist() == padded(expected).tolist()


@pytest.mark.parametrize("kind", ["lstm", "gru-attention", "conv"])
def test_the_stock_search_works_too(kind):
    model, settings = build(kind), {"max_new_tokens": 6, "min_new_tokens": 6}
    for beam in (1, 3):
        stock = model.generate(**batch_of(SOURCES), **settings, num_beams=beam, return_dict_in_generate=True)
        assert torch.equal(stock.sequences, model.generate(**batch_of(SOURCES), **settings, num_beams=beam))


@pytest.mark.parametrize("kind", ["lstm-attention", "conv"])
def test_the_attention_weights_are_those_that_were_used(kind):
    model = build(kind)
    reference = plain(model)
    reference.logits(SOURCES[2], TARGETS[2])
    found = torch.cat(model(**batch_of(SOURCES, TARGETS), output_attentions=True).cross_attentions, 1)[2]
    assert_close(found[:, :, :6], torch.stack(reference.attention_weights).view(-1, 12, 6))
    assert not found[:, :, 6:].any()


def test_without_attention_the_decoder_sees_only_one_vector_of_the_source():
    source, target = torch.tensor([[5, 6, 7, 8, END]]), torch.tensor([[1, 9, 10]])
    for kind, is_blind in (("lstm", True), ("lstm-attention", False)):
        model = build(kind)
        encoded = model.get_encoder()(source)
        before = model(encoder_outputs=encoded, decoder_input_ids=target).logits
        encoded.last_hidden_state[:, 1:-1] = 0
        assert torch.equal(model(encoder_outputs=encoded, decoder_input_ids=target).logits, before) == is_blind


@pytest.mark.parametrize("kind", ["gru", "lstm-attention", "conv"])
def test_saving_and_loading_keeps_the_logits_and_the_tie(kind, tmp_path):
    model, batch = build(kind, torch.float32), batch_of(SOURCES, TARGETS)
    model.save_pretrained(tmp_path)
    for auto_class in (AutoModel, AutoModelForSeq2SeqLM):
        loaded, report = auto_class.from_pretrained(tmp_path, output_loading_info=True)
        assert not any(report.values()) and torch.equal(loaded(**batch).logits, model(**batch).logits)
        assert loaded.lm_head.weight is loaded.encoder.embed_tokens.weight is loaded.decoder.embed_tokens.weight


@pytest.mark.parametrize("kind", ["gru-attention", "lstm-attention", "conv"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_stays_close(kind, dtype):
    model, batch = build(kind, torch.float32), batch_of(SOURCES, TARGETS)
    exact = model(**batch).loss
    with torch.autocast("cpu", dtype):
        mixed = model(**batch).loss
    mixed.backward()
    assert_close([mixed, model.to(dtype)(**batch).loss], [exact, exact], rtol=0.03, atol=0)
    assert len(model.generate(**batch_of(SOURCES), num_beams=2, max_new_tokens=3)) == 3


def test_the_convolutional_model_stops_at_its_last_position():
    model = build("conv", max_learned_positions=11)
    assert model.generate(**batch_of(SOURCES), min_new_tokens=30).shape[1] == 1 + 11
    with pytest.raises(ValueError, match=r"12 tokens.*only 11"):
        model(**batch_of(SOURCES, TARGETS))


@pytest.mark.parametrize(
    ("kind", "setting"),
    [("lstm", {"cell": "elman"}), ("lstm", {"d_hidden": 7}), ("conv", {"kernel_size": 4}), ("conv", {"d_hidden": 0})],
)
def test_an_impossible_setting_is_refused_by_name(kind, setting):
    with pytest.raises(ValueError, match=f"{next(iter(setting))} must be"):
        build(kind, **setting)


def test_recurrent_layers_run_outside_autocast_where_cudnn_would_take_fp16():
    config = RecurrentConfig(vocab_size=50, d_model=8, d_hidden=8, encoder_layers=1, decoder_layers=1)
    model, seen = RecurrentModel(config), []
    model.encoder.rightward[0].register_forward_hook(lambda *_: seen.append(torch.is_autocast_enabled("cpu")))
    with torch.autocast("cpu", torch.bfloat16):
        model(input_ids=torch.tensor([[5, 6, 2]]), labels=torch.tensor([[7, 2]]))
    assert seen == [False]
