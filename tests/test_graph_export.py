"""`torch.export` and ONNX get the plain model."""

import pytest
import torch
from toys import batch_of, padded, sentences, toy_model


def inputs(source_lengths, target_length):
    targets = padded(sentences([target_length] * len(source_lengths), seed=1))
    return {**batch_of(sentences(source_lengths)), "decoder_input_ids": targets}


def exported(model):
    batch, source, target = (torch.export.Dim(name, max=1024) for name in ("batch", "source", "target"))
    shapes = {name: {0: batch, 1: target if "decoder" in name else source} for name in inputs([2], 2)}
    return torch.export.export(model, (), inputs([3, 5], 4), dynamic_shapes=shapes)


@pytest.mark.parametrize("positions", ["sinusoidal", "learned"])
def test_an_exported_program_takes_other_shapes(positions):
    model = toy_model(dtype=torch.float32, position_encoding=positions, encoder_layers=1, decoder_layers=1)
    program = exported(model).module()
    for batch in (inputs([300, 2, 40], 9), inputs([1], 1)):
        torch.testing.assert_close(program(**batch).logits, model(**batch).logits)


def test_onnx_runtime_gives_the_same_logits():
    pytest.importorskip("onnxruntime")
    model, batch = toy_model(dtype=torch.float32, encoder_layers=1, decoder_layers=1), inputs([30, 2, 11], 9)
    logits, _ = torch.onnx.export(exported(model), verbose=False, optimize=False)(**batch)
    torch.testing.assert_close(logits, model(**batch).logits, atol=1e-4, rtol=0)
