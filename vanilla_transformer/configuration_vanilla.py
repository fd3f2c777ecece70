"""Hyperparameters of the Transformer, and their validation."""

from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 1
ACTIVATIONS = ("relu", "silu", "gelu")
POSITION_ENCODINGS = ("sinusoidal", "learned")


class VanillaTransformerConfig(PreTrainedConfig):
    """The defaults are the base model of Vaswani et al. (2017); the rest of Table 3 are settings.

    Args:
        d_k, d_v: Size of one head's keys and values; `d_model / num_heads` when left out.
        dropout: On each sublayer's output and on the embedding sums (section 5.4).
        attention_dropout: On the attention weights. The paper has none.
        activation_dropout: Inside the feed-forward network. The paper has none.
        position_encoding: "sinusoidal", which has no length ceiling, or "learned".
        max_learned_positions: The longest sequence that learned positions can take.
        scale_attention: Whether to divide attention scores by sqrt(d_k).
        activation, scale_embedding, output_bias: What imported Marian models may have otherwise than the paper.
        source_lang, target_lang: The languages that the model was trained on.
        longest_source: The most tokens of any source in training. `Translator` cuts longer sentences.
    """

    model_type = "vanilla-transformer"
    keys_to_ignore_at_inference = ["past_key_values", "cache"]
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
        activation: str = "relu",
        scale_embedding: bool = True,
        output_bias: bool = False,
        layer_norm_eps: float = 1e-5,
        source_lang: str | None = None,
        target_lang: str | None = None,
        longest_source: int | None = None,
        pad_token_id: int = 0,
        bos_token_id: int = 1,
        eos_token_id: int = 2,
        decoder_start_token_id: int = 1,
        format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        self.vocab_size = vocab_size
        self.d_model = d_model
        self.d_ff = d_ff
        self.num_heads = num_heads
        self.encoder_layers = encoder_layers
        self.decoder_layers = decoder_layers
        self.dropout = dropout
        self.d_k = d_k
        self.d_v = d_v
        self.attention_dropout = attention_dropout
        self.activation_dropout = activation_dropout
        self.position_encoding = position_encoding
        self.max_learned_positions = max_learned_positions
        self.scale_attention = scale_attention
        self.activation = activation
        self.scale_embedding = scale_embedding
        self.output_bias = output_bias
        self.layer_norm_eps = layer_norm_eps
        self.source_lang = source_lang
        self.target_lang = target_lang
        self.longest_source = longest_source
        self.pad_token_id = pad_token_id
        self.bos_token_id = bos_token_id
        self.eos_token_id = eos_token_id
        self.decoder_start_token_id = decoder_start_token_id
        self.format_version = format_version
        self.tie_word_embeddings = kwargs.pop("tie_word_embeddings", True)
        self.check()
        kwargs.pop("custom_pipelines", None)
        kwargs.setdefault("is_encoder_decoder", True)
        super().__init__(**kwargs)

    @property
    def key_size(self) -> int:
        return self.d_k or self.d_model // self.num_heads

    @property
    def value_size(self) -> int:
        return self.d_v or self.d_model // self.num_heads

    @property
    def custom_pipelines(self) -> dict[str, dict[str, Any]]:
        """Announces the pipeline to users who lack the package.

        Stored in config.json, this would outrank the registry and make users who do have the
        package trust remote code.
        """
        if not __name__.startswith("transformers_modules."):
            return {}
        implementation = "pipeline_translation.TranslationPipeline"
        return {"translation": {"impl": implementation, "pt": ["AutoModelForSeq2SeqLM"], "type": "text"}}

    def to_dict(self) -> dict[str, Any]:
        model = "modeling_vanilla.VanillaTransformerModel"
        auto_map = {
            "AutoConfig": "configuration_vanilla.VanillaTransformerConfig",
            "AutoModel": model,
            "AutoModelForSeq2SeqLM": model,
        }
        return {**super().to_dict(), "auto_map": auto_map}

    def to_diff_dict(self) -> dict[str, Any]:
        return {**super().to_diff_dict(), "auto_map": self.to_dict()["auto_map"]}

    def check(self) -> None:
        """Raise ValueError for a setting that no model can have."""
        sizes = ["format_version", "vocab_size", "d_model", "d_ff", "num_heads", "encoder_layers", "decoder_layers"]
        sizes += ["max_learned_positions", *(name for name in ("d_k", "d_v") if getattr(self, name) is not None)]
        for name in sizes:
            self._require(name, type(getattr(self, name)) is int and getattr(self, name) > 0, "a whole number above 0")
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This model has format version {self.format_version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade vanilla-transformer."
            )
        for name in ("dropout", "attention_dropout", "activation_dropout", "layer_norm_eps"):
            value = getattr(self, name)
            self._require(name, isinstance(value, int | float) and 0 <= value < 1, "at least 0 and below 1")
        self._require("layer_norm_eps", self.layer_norm_eps > 0, "above 0")
        for name in ("pad_token_id", "eos_token_id", "decoder_start_token_id"):
            self._require(name, getattr(self, name) in range(self.vocab_size), f"below vocab_size ({self.vocab_size})")
        self._require("position_encoding", self.position_encoding in POSITION_ENCODINGS, "'sinusoidal' or 'learned'")
        self._require("activation", self.activation in ACTIVATIONS, f"one of {', '.join(ACTIVATIONS)}")
        for name in ("scale_attention", "scale_embedding", "output_bias"):
            self._require(name, isinstance(getattr(self, name), bool), "true or false")
        self._require("tie_word_embeddings", self.tie_word_embeddings is True, "true (section 3.4)")
        if self.d_k is None or self.d_v is None:
            rule = f"a multiple of num_heads ({self.num_heads}) unless d_k and d_v are given"
            self._require("d_model", self.d_model % self.num_heads == 0, rule)
        if self.position_encoding == "sinusoidal":
            self._require("d_model", self.d_model % 2 == 0, "even, since sinusoids come in pairs")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {rule}, but is {getattr(self, name)!r}.")
