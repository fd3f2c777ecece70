"""Hyperparameters of the Transformer, and their validation."""

from typing import Any

from .translation_config import TranslationConfig

ACTIVATIONS = ("relu", "silu", "gelu")
POSITION_ENCODINGS = ("sinusoidal", "learned", "none")


class VanillaTransformerConfig(TranslationConfig):
    """The defaults are the base model of Vaswani et al. (2017); the rest of Table 3 are settings.

    Args:
        d_k, d_v: Size of one head's keys and values; `d_model / num_heads` when left out.
        dropout: On each sublayer's output and on the embedding sums (section 5.4).
        attention_dropout: On the attention weights. The paper has none.
        activation_dropout: Inside the feed-forward network. The paper has none.
        position_encoding: "sinusoidal", which has no length ceiling, "learned", or "none" to see what it is for.
        max_learned_positions: The longest sequence that learned positions can take.
        scale_attention: Whether to divide attention scores by sqrt(d_k).
        normalize_before: Whether to normalise each sublayer's input (pre-norm), and not its sum as the paper does.
        activation, scale_embedding, output_bias: What imported Marian models may have otherwise than the paper.
        source_vocab_size: Gives the encoder embeddings of its own, as some of those models have.
    """

    model_type = "vanilla-transformer"
    _model_reference = "modeling_vanilla.VanillaTransformerModel"
    attribute_map = {
        "hidden_size": "d_model",
        "num_attention_heads": "num_heads",
        "num_hidden_layers": "decoder_layers",
    }

    def __init__(
        self,
        vocab_size: int = 37000,
        d_model: int = 512,
        d_ff: int = 2048,
        num_heads: int = 8,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        dropout: float = 0.1,
        *,
        d_k: int | None = None,
        d_v: int | None = None,
        attention_dropout: float = 0.0,
        activation_dropout: float = 0.0,
        position_encoding: str = "sinusoidal",
        max_learned_positions: int = 1024,
        scale_attention: bool = True,
        normalize_before: bool = False,
        activation: str = "relu",
        scale_embedding: bool = True,
        output_bias: bool = False,
        source_vocab_size: int | None = None,
        layer_norm_eps: float = 1e-5,
        **kwargs: Any,
    ) -> None:
        self.d_ff = d_ff
        self.num_heads = num_heads
        self.d_k = d_k
        self.d_v = d_v
        self.attention_dropout = attention_dropout
        self.activation_dropout = activation_dropout
        self.position_encoding = position_encoding
        self.max_learned_positions = max_learned_positions
        self.scale_attention = scale_attention
        self.normalize_before = normalize_before
        self.activation = activation
        self.scale_embedding = scale_embedding
        self.output_bias = output_bias
        self.source_vocab_size = source_vocab_size
        self.layer_norm_eps = layer_norm_eps
        super().__init__(vocab_size, d_model, encoder_layers, decoder_layers, dropout, **kwargs)

    @property
    def key_size(self) -> int:
        return self.d_k or self.d_model // self.num_heads

    @property
    def value_size(self) -> int:
        return self.d_v or self.d_model // self.num_heads

    @property
    def length_ceiling(self) -> int | None:
        return self.max_learned_positions if self.position_encoding == "learned" else None

    @property
    def description(self) -> str:
        return "The encoder-decoder Transformer of Vaswani et al. (2017)"

    def check(self) -> None:
        super().check()
        given = [name for name in ("d_k", "d_v", "source_vocab_size") if getattr(self, name) is not None]
        self._require_sizes("d_ff", "num_heads", "max_learned_positions", *given)
        self._require_fractions("attention_dropout", "activation_dropout", "layer_norm_eps")
        self._require("layer_norm_eps", self.layer_norm_eps > 0, "above 0")
        encodings = f"one of {', '.join(POSITION_ENCODINGS)}"
        self._require("position_encoding", self.position_encoding in POSITION_ENCODINGS, encodings)
        self._require("activation", self.activation in ACTIVATIONS, f"one of {', '.join(ACTIVATIONS)}")
        for name in ("scale_attention", "normalize_before", "scale_embedding", "output_bias"):
            self._require(name, isinstance(getattr(self, name), bool), "true or false")
        if self.d_k is None or self.d_v is None:
            rule = f"a multiple of num_heads ({self.num_heads}) unless d_k and d_v are given"
            self._require("d_model", self.d_model % self.num_heads == 0, rule)
        if self.position_encoding == "sinusoidal":
            self._require("d_model", self.d_model % 2 == 0, "even, since sinusoids come in pairs")
