"""Decides, for each call and each search, which parts of the plain model get a faster stand-in."""

import dataclasses
import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ..edits import fast_paths_are_off
from ..model.baseline_conv import GatedConvolution
from ..model.baseline_model import BaselineModel
from ..model.beam import Beam, Hypothesis
from ..model.huggingface_calls import Call
from ..model.modeling_vanilla import (
    DecoderLayer,
    EncoderLayer,
    FeedForward,
    PositionalEncoding,
    ScaledDotProductAttention,
    SelfAttention,
    SourceAttention,
    Stack,
)
from ..model.search import Stepper
from ..model.translation_model import Runner, TranslationModel
from . import fused, kernels
from .beam_cache import BeamCache
from .chunked_loss import chunked_cross_entropy
from .copies import Copier, StandIns, is_unchanged, shallow_copy
from .gpu.cuda_graphs import StaticBeamCache
from .gpu.run_ahead import search_ahead
from .packed_attention import FusedAttention, GatheredAttention, VarlenAttention
from .packing import Packing

_LEAVES: StandIns = {
    nn.Linear: kernels.linear,
    GatedConvolution: kernels.linear,
    nn.Dropout: kernels.dropout,
    PositionalEncoding: lambda module: shallow_copy(module, sinusoids_like=kernels.stored_sinusoids),
}
# For layers that nobody watches: no hook holds the input of ReLU, and calling a module need not look for hooks.
_UNWATCHED: StandIns = {
    **_LEAVES,
    nn.ReLU: lambda _: torch.relu_,
    nn.LayerNorm: kernels.layer_norm,
    FeedForward: lambda module: module.forward,
    ScaledDotProductAttention: lambda module: kernels.attention(module, prefers_products=lambda _: False),
}
_FOR_SEARCH: StandIns = dict.fromkeys((nn.Linear, GatedConvolution), kernels.linear_for_search)
# Beyond this length, storing the attention weights for the backward pass outweighs the gain of plain products.
_LONGEST_FOR_PLAIN_PRODUCTS = 128


def _must_be_plain() -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or fast_paths_are_off()


@functools.cache
def _compiled(forward: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(forward, dynamic=True)


def _compiled_layer(layer: Any) -> Callable[..., Tensor]:
    return functools.partial(_compiled(type(layer).forward), layer)


def _layer(layer: Any) -> Any:
    """Nothing else reads a sublayer's output, and fewer short-lived tensors leave fewer holes in memory."""
    return shallow_copy(layer, dropout=kernels.dropout(layer._modules["dropout"], in_place=True))


def _fused_layer(layer: EncoderLayer | DecoderLayer) -> Callable[..., Tensor]:
    """Each dropout, residual connection and normalisation is one call."""
    modules: dict[str, Any] = layer._modules
    norms = [module for name, module in modules.items() if name.endswith("_layer_norm")]
    are_usual = all(type(norm) is nn.LayerNorm and fused.suits_residual(norm, modules["dropout"]) for norm in norms)
    if layer.normalize_before or not are_usual:
        return _layer(layer)

    def sublayer(name: str, x: Tensor, *arguments: Tensor) -> Tensor:
        output = getattr(layer, name)(x, *arguments)
        return fused.residual(x, output, modules[f"{name}_layer_norm"], modules["dropout"])

    def forward(x: Tensor, memory: Tensor, *_: object) -> Tensor:  # `FusedAttention` needs no masks
        x = sublayer("self_attn", x)
        if isinstance(layer, DecoderLayer):
            x = sublayer("source_attn", x, memory)
        return sublayer("feed_forward", x)

    return shallow_copy(layer, forward=forward)


def _suits_fused_kernels(stack: Stack) -> bool:
    attentions = (module for module in stack.modules() if isinstance(module, ScaledDotProductAttention))
    return fused.takes(stack.embed_tokens.weight) and not any(module.dropout for module in attentions)


@dataclasses.dataclass(frozen=True)
class FastRunner(Runner):
    cuda_graphs: bool = False
    varlen_attention: bool = False
    compile: bool = False

    def forward(
        self, plain: Callable[..., Any], model: Any, call: Call, loss_only: tuple[int, int] | None = None, **_: Any
    ) -> Any:
        """The trainer needs no logits, and gives as `loss_only` the real tokens of both sides, which it has counted."""
        if _must_be_plain():
            return super().forward(plain, model, call)
        if call.cache is not None:  # one step of a search, which has no padding to skip
            copier = Copier(model.decoder)
            decoder = copier.copy(model.decoder, _LEAVES if copier.users else _UNWATCHED)
            return super().forward(plain, shallow_copy(model, decoder=decoder, summed_loss=model.summed_loss), call)
        copier, (source_count, target_count) = Copier(model), loss_only or (None, None)
        source, target = Packing(call.source_real, source_count), Packing(call.target_real, target_count)
        is_short = bool(loss_only) and max(source.length, target.length) <= _LONGEST_FOR_PLAIN_PRODUCTS
        stacks = {
            "encoder": self._stack(copier, model.encoder, source, None, is_short),
            "decoder": self._stack(copier, model.decoder, target, source, is_short),
        }
        if not (is_unchanged(model) and copier.is_as_written(model.lm_head)):
            return super().forward(plain, shallow_copy(model, **stacks, summed_loss=model.summed_loss), call)

        is_chunked = loss_only and model not in copier.users and type(model.lm_head) is nn.Linear
        head = copier.copy(model.lm_head, _LEAVES)

        def summed_loss(rows: Tensor, labels: Tensor, smoothing: float) -> Tensor:
            if is_chunked:
                return chunked_cross_entropy(model.lm_head, rows, target.pack_labels(labels), smoothing)
            return TranslationModel.summed_loss(model, rows, target.pack_labels(labels), smoothing)

        lm_head = target.pack if is_chunked else lambda x: head(target.pack(x))
        output = plain(shallow_copy(model, **stacks, lm_head=lm_head, summed_loss=summed_loss), *call)
        return dataclasses.replace(output, logits=None if is_chunked else target.unpack(output.logits))

    def _stack(self, copier: Copier, stack: Any, own: Packing, source: Packing | None, is_short: bool) -> Any:
        """Skips the padding, unless a module of the user's would notice: the layers get only the real tokens."""
        is_ours = isinstance(stack, Stack) and stack not in copier.users
        if not (is_ours and copier.is_as_written(stack.dropout, stack.layers)):
            return copier.copy(stack, _LEAVES)
        attention = functools.partial(VarlenAttention if self.varlen_attention else GatheredAttention, own, source)
        stand_ins = dict(_UNWATCHED)
        stand_ins[SelfAttention] = stand_ins[SourceAttention] = attention
        # On a CPU, products beat the fused kernel in training: on short sentences, and tenfold in half precision.
        stand_ins[ScaledDotProductAttention] = lambda module: kernels.attention(
            module, lambda q: is_short or (q.requires_grad and q.itemsize == 2)
        )
        stand_ins[EncoderLayer] = stand_ins[DecoderLayer] = _compiled_layer if self.compile else _layer
        if self.compile:  # the compiler has its own
            del stand_ins[nn.Linear], stand_ins[nn.Dropout], stand_ins[nn.LayerNorm], stand_ins[FeedForward]
        elif is_short and not self.varlen_attention and _suits_fused_kernels(stack):
            stand_ins[SelfAttention] = stand_ins[SourceAttention] = functools.partial(FusedAttention, own, source)
            stand_ins[EncoderLayer] = stand_ins[DecoderLayer] = _fused_layer
        copy = copier.copy(stack, stand_ins)
        dropout = copy.dropout
        vars(copy).update(dropout=lambda x: dropout(own.pack(x)), layers=[*copy.layers, lambda x, *_: own.spread(x)])
        if source is None:
            return functools.partial(copy, output_attentions=False, output_hidden_states=False)
        return lambda tokens, real, memory, *rest: copy(tokens, real, source.pack(memory), *rest)

    def start_decoding(self, model: Any, input_ids: Tensor, real: Tensor, beam_size: int) -> Stepper:
        copier = Copier(model)
        if isinstance(model, BaselineModel) and not _must_be_plain():
            return copier.copy(model, {**_LEAVES, **_FOR_SEARCH})._start_decoding(input_ids, real)
        is_as_written = model not in copier.users and copier.is_as_written(model.decoder, model.lm_head)
        if _must_be_plain() or not (is_as_written and model.can_cache() and BeamCache.suits(model.decoder)):
            return super().start_decoding(model, input_ids, real, beam_size)
        source, positions = Packing(real), copier.copy(model.decoder.positions, _LEAVES)
        memory = self._stack(copier, model.encoder, source, None, is_short=False)(input_ids, real)[0]
        kind = StaticBeamCache if self.cuda_graphs else BeamCache
        cache = kind(model.decoder, positions, memory, source, beam_size)
        stand_ins = {**_UNWATCHED, **_FOR_SEARCH, **cache.stand_ins()}
        stand_ins[DecoderLayer] = lambda layer: layer.forward
        decoder, head = (copier.copy(module, stand_ins) for module in (model.decoder, model.lm_head))

        def logits_after(tokens: Tensor) -> Tensor:  # the cache has the masks, the positions and the source
            return head(decoder(tokens.reshape(-1, 1), None, None, None)).unflatten(0, tokens.shape)

        return types.SimpleNamespace(step=functools.partial(cache.step, logits_after), keep=cache.keep)

    def search(self, stepper: Stepper, beams: Sequence[Beam], device: torch.device) -> list[list[Hypothesis]]:
        # Constraints need the host at every step.
        runs_ahead = (device.type == "cuda" or self.cuda_graphs) and type(beams[0]) is Beam and not _must_be_plain()
        return (search_ahead if runs_ahead else super().search)(stepper, beams, device)
