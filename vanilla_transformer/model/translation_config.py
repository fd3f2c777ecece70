"""What the config of every architecture has: vocabulary, width, languages and the stored format."""

from typing import Any

from transformers import PreTrainedConfig

FORMAT_VERSION = 1
CUSTOM_MODULE = "modeling_custom"  # where a saved model has the classes that are its own


class TranslationConfig(PreTrainedConfig):
    """A subclass sets its own settings before it calls this constructor, which checks them.

    Args:
        source_lang, target_lang: The languages that the model was trained on.
        directions: Each [source, target], if there are several. With several targets, a source starts with a tag
            such as >>de<<, and a `target_lang` is the one to take where the user names none.
        longest_source: The most tokens of any source in training. `Translator` cuts longer sentences.
        byte_characters: What those sources had beyond the vocabulary, so that the model has learnt to read its bytes.
        rare_characters: What the vocabulary has, but those sources hardly had. Left out, it is guessed.
        known_frames: Which of "bullet", "quote", "ending", "no stop" and "label" those sources had. Left out, none.
        alignment_heads: The heads that link words best, each as [layer, head, delay]. Left out, they are looked for.
        vocabulary_checksum: Of the tokenizer that the model was trained with.
    """

    keys_to_ignore_at_inference = ["past_key_values", "cache"]
    # "file.Class", among the files that are copied into a saved model
    _model_reference = ""
    source_vocab_size: int | None = None  # only the Transformer can have a second vocabulary

    def __init__(
        self,
        vocab_size: int = 37000,
        d_model: int = 512,
        encoder_layers: int = 6,
        decoder_layers: int = 6,
        dropout: float = 0.1,
        *,
        source_lang: str | None = None,
        target_lang: str | None = None,
        directions: list[list[str]] | None = None,
        longest_source: int | None = None,
        byte_characters: str = "",
        rare_characters: str | None = None,
        known_frames: list[str] | None = None,
        alignment_heads: list[list[int]] | None = None,
        vocabulary_checksum: str | None = None,
        pad_token_id: int = 0,
        bos_token_id: int = 1,
        eos_token_id: int = 2,
        decoder_start_token_id: int = 1,
        format_version: int = FORMAT_VERSION,
        **kwargs: Any,
    ) -> None:
        self.vocab_size = vocab_size
        self.d_model = d_model
        self.encoder_layers = encoder_layers
        self.decoder_layers = decoder_layers
        self.dropout = dropout
        self.source_lang = source_lang
        self.target_lang = target_lang
        self.directions = directions
        self.longest_source = longest_source
        self.byte_characters = byte_characters
        self.rare_characters = rare_characters
        self.known_frames = known_frames
        self.alignment_heads = alignment_heads
        self.vocabulary_checksum = vocabulary_checksum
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
    def length_ceiling(self) -> int | None:
        """The most tokens that a source or a translation can have, if the model has such a limit."""
        return None

    @property
    def attends_to_source(self) -> bool:
        return True

    @property
    def description(self) -> str:
        """How a model card names the architecture."""
        raise NotImplementedError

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
        own = next(kind for kind in type(self).__mro__ if "_model_reference" in vars(kind))
        config, model = f"{own.__module__.rpartition('.')[2]}.{own.__name__}", self._model_reference
        saved_by = (getattr(self, "architectures", None) or [""])[0]
        if saved_by and not model.endswith(f".{saved_by}"):
            config, model = f"{CUSTOM_MODULE}.{type(self).__name__}", f"{CUSTOM_MODULE}.{saved_by}"
        auto_map = {"AutoConfig": config, "AutoModel": model, "AutoModelForSeq2SeqLM": model}
        return {**super().to_dict(), "auto_map": auto_map}

    def to_diff_dict(self) -> dict[str, Any]:
        return {**super().to_diff_dict(), "auto_map": self.to_dict()["auto_map"]}

    def check(self) -> None:
        """Raise ValueError for a setting that no model can have."""
        self._require_sizes("format_version")
        if self.format_version > FORMAT_VERSION:
            raise ValueError(
                f"This model has format version {self.format_version}, and this release reads up to "
                f"{FORMAT_VERSION}; upgrade vanilla-transformer."
            )
        self._require_sizes("vocab_size", "d_model", "encoder_layers", "decoder_layers")
        self._require_fractions("dropout")
        for name in ("pad_token_id", "eos_token_id", "decoder_start_token_id"):
            self._require(name, getattr(self, name) in range(self.vocab_size), f"below vocab_size ({self.vocab_size})")
        self._require("byte_characters", isinstance(self.byte_characters, str), "text")
        self._require("rare_characters", isinstance(self.rare_characters, str | None), "text")
        for name in ("known_frames", "alignment_heads"):
            self._require(name, isinstance(getattr(self, name), list | None), "a list")
        self._require("tie_word_embeddings", self.tie_word_embeddings is True, "true (section 3.4)")

    def _require_sizes(self, *names: str) -> None:
        for name in names:
            self._require(name, type(getattr(self, name)) is int and getattr(self, name) > 0, "a whole number above 0")

    def _require_fractions(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            self._require(name, isinstance(value, int | float) and 0 <= value < 1, "at least 0 and below 1")

    def _require(self, name: str, holds: bool, rule: str) -> None:
        if not holds:
            raise ValueError(f"{name} must be {rule}, but is {getattr(self, name)!r}.")
