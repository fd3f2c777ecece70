"""The Transformer of Vaswani et al. (2017), "Attention Is All You Need", to be read beside the paper.

Every layer takes and gives (batch, length, d_model). To try an idea, edit this file, put a subclass in a module's
place, or hook it: training and search then run it as you wrote it.
"""

import math
from collections.abc import Sequence
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import EncoderDecoderCache
from transformers import initialization as init
from transformers.modeling_layers import GradientCheckpointingLayer
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

from .configuration_vanilla import VanillaTransformerConfig
from .huggingface_calls import IGNORED_LABEL, computed_once, encoder_call, model_call
from .translation_model import TranslationModel

# While a translation is being written, this holds the keys and values that earlier steps have worked out.
Cache: TypeAlias = EncoderDecoderCache | None


class ScaledDotProductAttention(nn.Module):
    """Section 3.2.1, Equation 1: Attention(Q, K, V) = softmax(Q K^T / sqrt(d_k)) V."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__()
        self.scale = 1 / math.sqrt(config.key_size) if config.scale_attention else 1.0
        self.softmax = nn.Softmax(dim=-1)
        self.dropout = config.attention_dropout  # the paper has none

    def forward(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        scores = q @ k.mT * self.scale  # (batch, heads, queries, keys)
        weights = self.softmax(scores + mask)
        return F.dropout(weights, self.dropout, self.training) @ v  # (batch, heads, queries, d_v)


def additive_mask(allowed: Tensor, dtype: torch.dtype) -> Tensor:
    """Section 3.2.3: 0 where a query may look, and minus infinity where the connection is illegal."""
    sees_nothing = ~allowed.any(-1, keepdim=True)  # only padding can, and its softmax would be 0 / 0
    return torch.where(allowed | sees_nothing, 0.0, -math.inf).to(dtype)


class MultiHeadAttention(nn.Module):
    """Section 3.2.2: MultiHead(Q, K, V) = Concat(head_1, ..., head_h) W^O.

    The projections W^Q, W^K and W^V of all heads stand side by side in the matrices of the two subclasses.
    """

    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__()
        self.layer_index = layer_index
        self.num_heads, self.d_k, self.d_v = config.num_heads, config.key_size, config.value_size
        self.attention = ScaledDotProductAttention(config)
        self.out_proj = nn.Linear(self.num_heads * self.d_v, config.d_model)

    def split_heads(self, projected: Tensor, *sizes: int) -> list[Tensor]:
        """(batch, length, heads * sum(sizes)) -> one (batch, heads, length, size) for each size."""
        parts = projected.split([self.num_heads * size for size in sizes], dim=-1)
        return [part.unflatten(-1, (self.num_heads, -1)).transpose(1, 2) for part in parts]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
        heads = self.attention(q, k, v, mask)
        return self.out_proj(heads.transpose(1, 2).flatten(2))  # (batch, queries, heads * d_v) -> d_model


class SelfAttention(MultiHeadAttention):
    """Section 3.2.3: queries, keys and values all come from the layer before."""

    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__(config, layer_index)
        self.qkv_proj = nn.Linear(config.d_model, self.num_heads * (2 * self.d_k + self.d_v))

    def forward(self, x: Tensor, mask: Tensor, cache: Cache = None) -> Tensor:
        q, k, v = self.split_heads(self.qkv_proj(x), self.d_k, self.d_k, self.d_v)
        if cache is not None:
            k, v = cache.self_attention_cache.update(k, v, self.layer_index)
        return self.attend(q, k, v, mask)


class SourceAttention(MultiHeadAttention):
    """Section 3.2.3, encoder-decoder attention: the decoder asks, and the encoder's output, `memory`, answers."""

    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__(config, layer_index)
        self.q_proj = nn.Linear(config.d_model, self.num_heads * self.d_k)
        self.kv_proj = nn.Linear(config.d_model, self.num_heads * (self.d_k + self.d_v))

    def keys_and_values(self, memory: Tensor) -> list[Tensor]:
        return self.split_heads(self.kv_proj(memory), self.d_k, self.d_v)

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor, cache: Cache = None) -> Tensor:
        (q,) = self.split_heads(self.q_proj(x), self.d_k)
        k, v = computed_once(self.keys_and_values, memory, cache, self.layer_index)
        return self.attend(q, k, v, mask)


class FeedForward(nn.Module):
    """Section 3.3, Equation 2: FFN(x) = max(0, x W_1 + b_1) W_2 + b_2, at each position alone."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__()
        self.fc1 = nn.Linear(config.d_model, config.d_ff)
        self.fc2 = nn.Linear(config.d_ff, config.d_model)
        self.activation = {"relu": nn.ReLU, "silu": nn.SiLU, "gelu": nn.GELU}[config.activation]()
        self.dropout = nn.Dropout(config.activation_dropout)  # the paper has none

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(self.dropout(self.activation(self.fc1(x))))


def sinusoids(length: int, d_model: int) -> Tensor:
    """Section 3.5: PE(pos, 2i) = sin(pos / 10000^(2i / d_model)), and PE(pos, 2i + 1) is the cosine."""
    wavelengths = 10000 ** (torch.arange(0, d_model, 2, dtype=torch.float64, device="cpu") / d_model)
    angles = torch.arange(length, dtype=torch.float64, device="cpu")[:, None] / wavelengths
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)  # (length, d_model)


class PositionalEncoding(nn.Module):
    """Section 3.5: attention ignores order, so each position's pattern is added to its embedding."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__()
        self.kind = config.position_encoding
        if self.kind == "learned":  # Table 3, row E
            self.learned = nn.Embedding(config.max_learned_positions, config.d_model)

    def sinusoids_like(self, x: Tensor, length: int) -> Tensor:
        return sinusoids(length, x.shape[-1]).to(x)

    def forward(self, x: Tensor, real: Tensor) -> Tensor:
        """`real` is (batch, length), False in the padding. With a cache, `x` has only its last positions."""
        length = real.shape[1]
        # Counting the real tokens makes padding on the left harmless.
        positions = (real.cumsum(1) - 1).clamp(min=0)[:, length - x.shape[1] :]
        if self.kind == "sinusoidal":
            return x + F.embedding(positions, self.sinusoids_like(x, length))
        if self.kind == "learned":
            TranslationModel.require_positions(length, self.learned.num_embeddings)
            return x + self.learned(positions)
        return x


class EncoderLayer(GradientCheckpointingLayer):
    """Section 3.1, Figure 1 on the left. Each sublayer gives LayerNorm(x + Dropout(Sublayer(x))) (section 5.4)."""

    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__()
        self.self_attn = SelfAttention(config, layer_index)
        self.self_attn_layer_norm = nn.LayerNorm(config.d_model, config.layer_norm_eps)
        self.feed_forward = FeedForward(config)
        self.feed_forward_layer_norm = nn.LayerNorm(config.d_model, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.dropout)
        self.normalize_before = config.normalize_before

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        if self.normalize_before:  # pre-norm, which is not the paper's (Xiong et al., 2020)
            x = x + self.dropout(self.self_attn(self.self_attn_layer_norm(x), mask))
            return x + self.dropout(self.feed_forward(self.feed_forward_layer_norm(x)))
        x = self.self_attn_layer_norm(x + self.dropout(self.self_attn(x, mask)))
        return self.feed_forward_layer_norm(x + self.dropout(self.feed_forward(x)))


class DecoderLayer(GradientCheckpointingLayer):
    """Section 3.1, Figure 1 on the right: the same, with a third sublayer that attends to the source."""

    def __init__(self, config: VanillaTransformerConfig, layer_index: int) -> None:
        super().__init__()
        self.self_attn = SelfAttention(config, layer_index)
        self.self_attn_layer_norm = nn.LayerNorm(config.d_model, config.layer_norm_eps)
        self.source_attn = SourceAttention(config, layer_index)
        self.source_attn_layer_norm = nn.LayerNorm(config.d_model, config.layer_norm_eps)
        self.feed_forward = FeedForward(config)
        self.feed_forward_layer_norm = nn.LayerNorm(config.d_model, config.layer_norm_eps)
        self.dropout = nn.Dropout(config.dropout)
        self.normalize_before = config.normalize_before

    def forward(self, x: Tensor, memory: Tensor, mask: Tensor, source_mask: Tensor, cache: Cache = None) -> Tensor:
        if self.normalize_before:
            x = x + self.dropout(self.self_attn(self.self_attn_layer_norm(x), mask, cache))
            x = x + self.dropout(self.source_attn(self.source_attn_layer_norm(x), memory, source_mask, cache))
            return x + self.dropout(self.feed_forward(self.feed_forward_layer_norm(x)))
        x = self.self_attn_layer_norm(x + self.dropout(self.self_attn(x, mask, cache)))
        x = self.source_attn_layer_norm(x + self.dropout(self.source_attn(x, memory, source_mask, cache)))
        return self.feed_forward_layer_norm(x + self.dropout(self.feed_forward(x)))


class Stack(nn.Module):
    """Section 3.1: embeddings, then N identical layers."""

    def __init__(self, config: VanillaTransformerConfig, vocab_size: int, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.config = config
        self.embed_tokens = nn.Embedding(vocab_size, config.d_model)
        self.scale = math.sqrt(config.d_model) if config.scale_embedding else 1.0
        self.positions = PositionalEncoding(config)
        self.dropout = nn.Dropout(config.dropout)
        self.layers = nn.ModuleList(layers)
        # The paper's layers end with a normalisation. Pre-norm layers do not, so their stack needs one more.
        last = nn.LayerNorm if config.normalize_before else nn.Identity
        self.final_layer_norm = last(config.d_model, config.layer_norm_eps)

    def embed(self, tokens: Tensor, real: Tensor) -> Tensor:
        """Sections 3.4 and 5.4: Dropout(Embedding(tokens) * sqrt(d_model) + positions)."""
        embeddings = tokens if tokens.is_floating_point() else self.embed_tokens(tokens)  # or given as inputs_embeds
        return self.dropout(self.positions(embeddings * self.scale, real))


class Encoder(Stack):
    """Every position of the source may look at every other."""

    main_input_name = "input_ids"

    def __init__(self, config: VanillaTransformerConfig) -> None:
        layers = [EncoderLayer(config, index) for index in range(config.encoder_layers)]
        super().__init__(config, config.source_vocab_size or config.vocab_size, layers)

    @encoder_call
    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> BaseModelOutput:
        x = self.embed(input_ids, attention_mask)
        mask = additive_mask(attention_mask[:, None, None, :], x.dtype)  # (batch, 1, 1, keys)
        for layer in self.layers:
            x = layer(x, mask)
        return BaseModelOutput(last_hidden_state=self.final_layer_norm(x))


class Decoder(Stack):
    """A position may look at the whole source, but only at itself and earlier positions of the translation."""

    def __init__(self, config: VanillaTransformerConfig) -> None:
        layers = [DecoderLayer(config, index) for index in range(config.decoder_layers)]
        super().__init__(config, config.vocab_size, layers)

    def masks(self, x: Tensor, queries: int, real: Tensor, source_real: Tensor) -> tuple[Tensor, Tensor]:
        keys = real.shape[1]  # with a cache, the queries are the last of the keys
        allowed = (
            real.new_ones(queries, keys).tril(keys - queries) & real[:, None, None, :]
        )  # (batch, 1, queries, keys)
        return additive_mask(allowed, x.dtype), additive_mask(source_real[:, None, None, :], x.dtype)

    def forward(self, tokens: Tensor, real: Tensor, memory: Tensor, source_real: Tensor, cache: Cache = None) -> Tensor:
        x = self.embed(tokens, real)
        mask, source_mask = self.masks(x, tokens.shape[1], real, source_real)
        for layer in self.layers:
            x = layer(x, memory, mask, source_mask, cache)
        return self.final_layer_norm(x)


class VanillaTransformerModel(TranslationModel):
    """Figure 1. The two embeddings and `lm_head` share one matrix (section 3.4), which the base class ties."""

    config_class = VanillaTransformerConfig
    config: VanillaTransformerConfig
    supports_gradient_checkpointing = True
    _supports_sdpa = True
    _no_split_modules = ["EncoderLayer", "DecoderLayer"]

    def __init__(self, config: VanillaTransformerConfig) -> None:
        super().__init__(config)
        self.encoder = Encoder(config)
        self.decoder = Decoder(config)
        self.lm_head = nn.Linear(config.d_model, config.vocab_size, bias=config.output_bias)
        self.post_init()

    @model_call
    def forward(
        self,
        input_ids: Tensor,
        attention_mask: Tensor,
        decoder_input_ids: Tensor,
        decoder_attention_mask: Tensor,
        labels: Tensor | None,
        label_smoothing: float,
        encoder_outputs: BaseModelOutput | None,
        cache: Cache,
    ) -> Seq2SeqLMOutput:
        """The decoder reads the labels shifted right, so each position predicts the token after it.

        `model_call` fills in what a caller leaves out, and turns the summed loss into a mean.
        """
        memory = (encoder_outputs or self.encoder(input_ids, attention_mask))[0]
        x = self.decoder(decoder_input_ids, decoder_attention_mask, memory, attention_mask, cache)
        logits = self.lm_head(x)  # (batch, length, vocab_size)
        loss = None if labels is None else self.summed_loss(logits, labels, label_smoothing)
        return Seq2SeqLMOutput(loss=loss, logits=logits, encoder_last_hidden_state=memory)

    def summed_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Section 5.4: cross-entropy, where the label gives up `smoothing` of its probability to all tokens alike."""
        log_probs = logits.log_softmax(-1, torch.promote_types(logits.dtype, torch.float32))
        of_label = log_probs.gather(-1, labels.clamp(min=0)[..., None])[..., 0]
        losses = -(1 - smoothing) * of_label - smoothing * log_probs.mean(-1)
        return losses.where(labels != IGNORED_LABEL, 0).sum()

    def _init_weights(self, module: nn.Module) -> None:
        # The paper names no initialisation. Scaled embeddings get unit variance, and sublayers start small:
        # at full size, each normalisation dilutes the residual path and learning starts slowly.
        if isinstance(module, nn.Embedding) or module is self.lm_head:
            init.normal_(module.weight, std=self.config.d_model**-0.5)
        elif isinstance(module, nn.Linear):
            init.xavier_uniform_(module.weight, gain=0.4)
        elif isinstance(module, nn.LayerNorm):
            init.ones_(module.weight)
        if getattr(module, "bias", None) is not None:
            init.zeros_(module.bias)
