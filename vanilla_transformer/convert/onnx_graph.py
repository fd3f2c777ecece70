"""The Transformer as two ONNX graphs, with the inputs and outputs that Optimum gives a Marian model.

They are written out operator by operator. Tracing would give one decoder for the first step and another for the
later ones, which would then have to be merged.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from onnx import ModelProto, TensorProto, helper
from torch import Tensor, nn

from ..model.modeling_vanilla import (
    DecoderLayer,
    EncoderLayer,
    FeedForward,
    MultiHeadAttention,
    SelfAttention,
    SourceAttention,
    Stack,
    VanillaTransformerModel,
)
from .onnx_builder import Builder, Operand, Value

_NEVER = -1e9  # a score that no other falls below
_FLOAT, _INT = TensorProto.FLOAT, TensorProto.INT64
_SOURCE, _TARGET = ("batch_size", "encoder_sequence_length"), ("batch_size", "decoder_sequence_length")
_MOST, _ZERO_POINT = 127, np.uint8(128)  # of 8-bit numbers


def _in_bytes(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Each row as bytes around the zero point, and its scale. Signed bytes would overflow in AVX2's products."""
    scales = matrix.abs().amax(1).clamp(min=1e-12) / _MOST
    return ((matrix / scales[:, None]).round() + int(_ZERO_POINT)).to(torch.uint8), scales


class _Graph(Builder):
    """Each method adds the operators for one module of the model, and gives the name of their result."""

    def __init__(self, model: VanillaTransformerModel, int8: bool) -> None:
        super().__init__()
        self.config, self.int8 = model.config, int8

    def product(self, x: Value, weight: Tensor, is_embedding: bool = False) -> Value:
        """x times the transpose of `weight`. The embeddings are stored as they are looked up, and so only once."""

        def transposed(matrix: Tensor) -> Operand:
            return self.op("Transpose", matrix) if is_embedding else matrix.T

        if not self.int8:
            return self.op("MatMul", x, transposed(weight))
        # Each token has its own scale. DynamicQuantizeLinear has one for all, so a result would depend on its batch.
        largest = self.op("Max", self.op("ReduceMax", self.op("Abs", x), axes=[-1]), 1e-12)
        rounded = self.op("QuantizeLinear", self.op("Div", x, largest), 1 / _MOST, _ZERO_POINT)
        matrix, scales = _in_bytes(weight)
        sums = self.op("MatMulInteger", rounded, transposed(matrix), _ZERO_POINT, _ZERO_POINT)
        return self.op("Mul", self.op("Mul", self.op("Cast", sums, to=_FLOAT), scales / _MOST), largest)

    def linear(self, x: Value, linear: nn.Linear) -> Value:
        return self.op("Add", self.product(x, linear.weight), linear.bias)

    def embed(self, stack: Stack, tokens: Value, positions: Value) -> Value:
        table = stack.embed_tokens.weight
        if self.int8:
            table, scales = _in_bytes(table)
            rows = self.op("Sub", self.op("Cast", self.op("Gather", table, tokens), to=_FLOAT), float(_ZERO_POINT))
            x = self.op("Mul", rows, self.op("Gather", scales[:, None] * stack.scale, tokens))
        else:
            x = self.op("Mul", self.op("Gather", table, tokens), stack.scale)
        if self.config.position_encoding == "learned":
            return self.op("Add", x, self.op("Gather", stack.positions.learned.weight, positions))
        if self.config.position_encoding == "none":
            return x
        columns = np.arange(self.config.d_model)
        wavelengths = 10000 ** (columns // 2 * 2 / self.config.d_model)
        angles = self.op("Div", self.op("Cast", self.op("Unsqueeze", positions, [-1]), to=_FLOAT), wavelengths)
        return self.op("Add", x, self.op("Where", columns % 2 == 0, self.op("Sin", angles), self.op("Cos", angles)))

    def padding_mask(self, real: Value) -> Value:
        """(batch, keys) -> (batch, 1, 1, keys)."""
        allowed = self.op("Cast", self.op("Unsqueeze", real, [1, 2]), to=TensorProto.BOOL)
        return self.op("Where", allowed, 0.0, _NEVER)

    def heads(self, x: Value, count: int) -> list[Value]:
        """(batch, length, count * d_model) -> `count` of (batch, heads, length, d_k)."""
        shape = [0, 0, count, self.config.num_heads, self.config.key_size]
        stacked = self.op("Transpose", self.op("Reshape", x, shape), perm=[2, 0, 3, 1, 4])
        return [self.op("Gather", stacked, np.int64(index)) for index in range(count)]

    def attend(self, module: MultiHeadAttention, q: Value, k: Value, v: Value, mask: Value) -> Value:
        scores = self.op("MatMul", q, self.op("Transpose", k, perm=[0, 1, 3, 2]))
        weights = self.op("Softmax", self.op("Add", self.op("Mul", scores, module.attention.scale), mask))
        joined = self.op("Transpose", self.op("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.linear(self.op("Reshape", joined, [0, 0, self.config.d_model]), module.out_proj)

    def self_attention(self, module: SelfAttention, x: Value, mask: Value) -> Value:
        q, k, v = self.heads(self.linear(x, module.qkv_proj), 3)
        return self.attend(module, q, k, v, mask)

    def feed_forward(self, module: FeedForward, x: Value) -> Value:
        x = self.linear(x, module.fc1)
        if self.config.activation == "relu":
            x = self.op("Relu", x)
        elif self.config.activation == "silu":
            x = self.op("Mul", x, self.op("Sigmoid", x))
        else:
            x = self.op(
                "Mul", self.op("Mul", x, self.op("Add", self.op("Erf", self.op("Div", x, math.sqrt(2))), 1.0)), 0.5
            )
        return self.linear(x, module.fc2)

    def normalised(self, x: Value, norm: nn.Module) -> Value:
        if not isinstance(norm, nn.LayerNorm):
            return x
        return self.op("LayerNormalization", x, norm.weight, norm.bias, epsilon=norm.eps)

    def sublayer(self, x: Value, norm: nn.Module, apply: Callable[[Value], Value]) -> Value:
        if self.config.normalize_before:
            return self.op("Add", x, apply(self.normalised(x, norm)))
        return self.normalised(self.op("Add", x, apply(x)), norm)


class _DecoderGraph(_Graph):
    """Where `use_cache_branch` is false, the past is ignored: Optimum then passes a dummy of length 1."""

    def __init__(self, model: VanillaTransformerModel, int8: bool) -> None:
        super().__init__(model, int8)
        self.has_past = self.input("use_cache_branch", TensorProto.BOOL, 1)

    def cached(
        self, place: str, at_first: Callable[[], list[Value]], later: Callable[[list[Value]], list[Value]]
    ) -> list[Value]:
        """The keys and values at a `place` of the cache, such as 0.decoder. `later` is given those of the past."""
        names, side = [f"{place}.key", f"{place}.value"], place.partition(".")[2]
        heads, size = self.config.num_heads, self.config.key_size
        past = [
            self.input(f"past_key_values.{name}", _FLOAT, "batch_size", heads, f"past_{side}_length", size)
            for name in names
        ]
        present = [self.name("cached") for _ in names]
        branches = {"then_branch": self.branch(lambda: later(past)), "else_branch": self.branch(at_first)}
        self.nodes.append(helper.make_node("If", [self.has_past], present, **branches))
        for name, value in zip(names, present, strict=True):
            self.output(f"present.{name}", value, "batch_size", heads, f"{side}_length", size)
        return present

    def self_attention(self, module: SelfAttention, x: Value, mask: Value) -> Value:
        q, *new = self.heads(self.linear(x, module.qkv_proj), 3)

        def extended(past: list[Value]) -> list[Value]:
            return [self.op("Concat", *parts, axis=2) for parts in zip(past, new, strict=True)]

        k, v = self.cached(f"{module.layer_index}.decoder", lambda: new, extended)
        return self.attend(module, q, k, v, mask)

    def source_attention(self, module: SourceAttention, x: Value, memory: Value, mask: Value) -> Value:
        def projected() -> list[Value]:
            return self.heads(self.linear(memory, module.kv_proj), 2)

        k, v = self.cached(f"{module.layer_index}.encoder", projected, lambda past: past)
        (q,) = self.heads(self.linear(x, module.q_proj), 1)
        return self.attend(module, q, k, v, mask)


def encoder_graph(model: VanillaTransformerModel, int8: bool) -> ModelProto:
    graph = _Graph(model, int8)
    tokens, real = graph.input("input_ids", _INT, *_SOURCE), graph.input("attention_mask", _INT, *_SOURCE)
    positions = graph.op("CumSum", real, np.int64(1), exclusive=1)
    x, mask = graph.embed(model.encoder, tokens, graph.op("Mul", positions, real)), graph.padding_mask(real)
    for layer in cast(Sequence[EncoderLayer], model.encoder.layers):
        x = graph.sublayer(x, layer.self_attn_layer_norm, partial(graph.self_attention, layer.self_attn, mask=mask))
        x = graph.sublayer(x, layer.feed_forward_layer_norm, partial(graph.feed_forward, layer.feed_forward))
    x = graph.normalised(x, model.encoder.final_layer_norm)
    graph.output("last_hidden_state", x, *_SOURCE, model.config.d_model)
    return graph.finished("encoder")


def decoder_graph(model: VanillaTransformerModel, int8: bool) -> ModelProto:
    graph, config = _DecoderGraph(model, int8), model.config
    op = graph.op
    source_mask = graph.padding_mask(graph.input("encoder_attention_mask", _INT, *_SOURCE))
    tokens = graph.input("input_ids", _INT, *_TARGET)
    memory = graph.input("encoder_hidden_states", _FLOAT, *_SOURCE, config.d_model)

    start = op("Mul", graph.length("past_key_values.0.decoder.key", 2), op("Cast", graph.has_past, to=_INT))
    end = op("Add", start, graph.length(tokens, 1))
    keys = op("Range", np.int64(0), op("Squeeze", end), np.int64(1))
    positions = op("Slice", keys, start, end)
    mask = op("Where", op("LessOrEqual", keys, op("Unsqueeze", positions, [1])), 0.0, _NEVER)
    x = graph.embed(model.decoder, tokens, positions)
    for layer in cast(Sequence[DecoderLayer], model.decoder.layers):
        to_source = partial(graph.source_attention, layer.source_attn, memory=memory, mask=source_mask)
        x = graph.sublayer(x, layer.self_attn_layer_norm, partial(graph.self_attention, layer.self_attn, mask=mask))
        x = graph.sublayer(x, layer.source_attn_layer_norm, to_source)
        x = graph.sublayer(x, layer.feed_forward_layer_norm, partial(graph.feed_forward, layer.feed_forward))
    logits = graph.product(graph.normalised(x, model.decoder.final_layer_norm), model.lm_head.weight, is_embedding=True)
    if model.lm_head.bias is not None:
        logits = op("Add", logits, model.lm_head.bias)

    # transformers.js goes on with every sentence of a batch until all end at once, so the end must follow the end.
    has_ended = op("And", op("Equal", tokens, [config.eos_token_id]), op("Greater", positions, [0]))
    only_the_end = np.where(np.arange(config.vocab_size) == config.eos_token_id, 0.0, _NEVER)
    logits = op("Add", logits, op("Mul", op("Cast", op("Unsqueeze", has_ended, [-1]), to=_FLOAT), only_the_end))
    graph.output("logits", logits, *_TARGET, config.vocab_size)
    graph.outputs.insert(0, graph.outputs.pop())  # Optimum has the logits first
    return graph.finished("decoder")
