"""What every architecture shares: one embedding matrix, and `generate()`."""

import contextlib
import dataclasses
import functools
import inspect
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import GenerationConfig, GenerationMixin, PreTrainedModel

from .beam import Beam, Hypothesis
from .generation import ForwardStepper, as_sequences, with_outputs
from .huggingface_calls import IGNORED_LABEL, Call, real_positions, without_padding
from .pipeline_translation import TranslationPipeline  # noqa: F401  (saving copies only imported files)
from .request import DEFAULT_MAX_LENGTH, Request, meant
from .search import Stepper, beam_search
from .translation_config import CUSTOM_MODULE, TranslationConfig

_POSITIONAL = list(inspect.signature(GenerationMixin.generate).parameters)[3:]


def share_weights(folder: Path) -> None:
    """safetensors writes files that only their owner can read. This gives them the mode of config.json."""
    for path in folder.glob("*.safetensors") if (folder / "config.json").exists() else ():
        with contextlib.suppress(OSError):  # some file systems have no modes
            shutil.copymode(folder / "config.json", path)


class Runner:
    """Runs a model as it is written. This is the one place where something else can be put in."""

    def forward(self, plain: Callable[..., Any], model: Any, call: Call, **_: Any) -> Any:
        output = plain(model, *call)
        if call.cache is not None:
            return output
        return dataclasses.replace(output, logits=without_padding(output.logits, call.target_real))

    def start_decoding(self, model: Any, input_ids: Tensor, real: Tensor, beam_size: int) -> Stepper:
        return model._start_decoding(input_ids, real)

    def search(self, stepper: Stepper, beams: Sequence[Beam], device: torch.device) -> list[list[Hypothesis]]:
        return beam_search(stepper, beams, device)


class TranslationModel(PreTrainedModel, GenerationMixin):
    """A subclass has an `encoder` and a `decoder`, each with `embed_tokens`, and an `lm_head`."""

    config: TranslationConfig
    _tied_weights_keys = {
        "decoder.embed_tokens.weight": "encoder.embed_tokens.weight",
        "lm_head.weight": "encoder.embed_tokens.weight",
    }
    runner = Runner()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # If this were inherited, saving a user's subclass would copy the script that defines it.
        cls._auto_class = vars(cls).get("_auto_class")

    def __init__(self, config: TranslationConfig) -> None:
        config.check()  # from_pretrained sets overrides after the config is built
        super().__init__(config)
        self.generation_config.max_length = DEFAULT_MAX_LENGTH
        if config.source_vocab_size:
            self._tied_weights_keys = {"lm_head.weight": "decoder.embed_tokens.weight"}

    @classmethod
    def from_pretrained(cls, *arguments: Any, **options: Any) -> Any:
        loaded = super().from_pretrained(*arguments, **options)
        (loaded[0] if isinstance(loaded, tuple) else loaded)._refill_unsaved_buffers()
        return loaded

    def _refill_unsaved_buffers(self) -> None:
        """A subclass may have tables that its constructor works out. transformers leaves them uninitialised."""
        unsaved = dict(self.named_buffers()).keys() - self.state_dict().keys()
        if unsaved:
            with torch.random.fork_rng([]):
                built = type(self)(self.config)
            for name in unsaved:
                self.get_buffer(name).copy_(built.get_buffer(name))

    def save_pretrained(self, save_directory: str | os.PathLike, *arguments: Any, **options: Any) -> None:
        super().save_pretrained(save_directory, *arguments, **options)
        share_weights(Path(save_directory))

    def get_encoder(self, modality: str | None = None) -> Any:
        return self.encoder

    def get_input_embeddings(self) -> nn.Embedding:
        return self.encoder.embed_tokens

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        self.encoder.embed_tokens = value
        if not self.config.source_vocab_size:
            self.decoder.embed_tokens = value

    def resize_token_embeddings(self, *arguments: Any, **options: Any) -> nn.Embedding:
        if self.config.source_vocab_size:
            raise ValueError("This model has an embedding matrix for each side, which cannot be resized.")
        return super().resize_token_embeddings(*arguments, **options)

    def prepare_decoder_input_ids_from_labels(self, labels: Tensor) -> Tensor:
        """The labels shifted right: the start token, then all but the last."""
        shifted = F.pad(labels[:, :-1], (1, 0), value=self.config.decoder_start_token_id)
        return shifted.masked_fill(shifted == IGNORED_LABEL, self.config.pad_token_id)

    def summed_loss(self, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        logits = logits.flatten(0, -2).to(torch.promote_types(logits.dtype, torch.float32))
        return F.cross_entropy(logits, labels.flatten().to(logits.device), reduction="sum", label_smoothing=smoothing)

    @staticmethod
    def require_positions(length: int, learned: int) -> None:
        if length > learned:
            raise ValueError(
                f"A sequence has {length} tokens, but this model has learned positions for only "
                f"{learned} (max_learned_positions)."
            )

    def can_cache(self) -> bool:
        """A user's own module may read earlier positions, as a convolution does, and so must be shown them all."""
        modules = [*self.decoder.modules(), *self.lm_head.modules()]
        patched = [vars(module).get("forward") for module in modules if "_hf_hook" not in vars(module)]
        code = {type(module) for module in modules} | {type(module).forward for module in modules}
        homes = {getattr(one, "__module__", "") for one in code}
        is_known = all(home.startswith((f"{__package__}.", "torch.", "peft.")) for home in homes)
        is_known = is_known and f"{__package__}.{CUSTOM_MODULE}" not in homes
        # Each layer's two attentions have their place in the cache, unless layers were removed or shared.
        places = [vars(module)["layer_index"] for module in modules if "layer_index" in vars(module)]
        is_in_order = places == sorted([*range(len(self.decoder.layers))] * 2)
        return is_in_order and not any(patched) and is_known

    @torch.no_grad()
    def generate(
        self, inputs: Tensor | None = None, generation_config: GenerationConfig | None = None, *args: Any, **kwargs: Any
    ) -> Any:
        """Greedy and beam search run in `search.py`; any other setting goes to the stock `generate()`.

        Unless the caller sets a limit, output stops at a bound tied to the length of its source.
        """
        kwargs = meant(dict(zip(_POSITIONAL[: len(args)], args, strict=True), **kwargs))
        kwargs.pop("labels", None)  # Seq2SeqTrainer passes them along
        input_ids = kwargs.pop("input_ids", inputs)
        attention_mask: Any = kwargs.pop("attention_mask", None)
        if attention_mask is None and input_ids is not None:
            attention_mask = input_ids != self.config.pad_token_id
        attention_mask = None if attention_mask is None else attention_mask.bool()
        request = Request.resolve(self.generation_config, generation_config, kwargs)
        # The saved use_cache is passed over, since Trainer saves False. Our cache always grows as it is needed.
        fixed = {"use_cache": self.can_cache() and request.asked.get("use_cache", True), "cache_implementation": None}
        if input_ids is not None and not request.uncovered() and not self._has_rows_assigned():
            results = self._search(input_ids, attention_mask, request)
            pad_token = request.settings.get("pad_token_id", self.config.pad_token_id)
            sequences = as_sequences(results, request.search_settings(), pad_token).to(input_ids.device)
            if not request.settings.get("return_dict_in_generate"):
                return sequences
            stock = functools.partial(super().generate, **fixed)
            return with_outputs(stock, input_ids, attention_mask, request, results, sequences)

        if not request.has_length_limit and attention_mask is not None:
            prompt = kwargs["decoder_input_ids"].shape[1] if "decoder_input_ids" in kwargs else 1
            saved = request.settings.get("max_length", DEFAULT_MAX_LENGTH)
            kwargs["max_length"] = min(saved, prompt + max(self._bounds(attention_mask, request)))
        if attention_mask is not None:
            kwargs["attention_mask"] = attention_mask.long()
        return super().generate(input_ids, generation_config, **kwargs | fixed)

    def _has_rows_assigned(self) -> bool:
        """PEFT's `adapter_names` gives each row its adapter by such hooks, so the batch must keep its rows."""
        return any(module._forward_pre_hooks_with_kwargs and hasattr(module, "base_layer") for module in self.modules())

    def _bounds(self, attention_mask: Tensor, request: Request) -> list[int]:
        return request.bounds(attention_mask.sum(1).tolist(), self.config.length_ceiling)

    @torch.inference_mode()
    def _search(self, input_ids: Tensor, attention_mask: Tensor, request: Request) -> list[list[Hypothesis]]:
        settings, bounds = request.search_settings(), self._bounds(attention_mask, request)
        if not bounds:
            return []
        real = real_positions(input_ids, attention_mask)
        if not real.any(1).all():
            raise ValueError("A source is all padding; each needs at least its end token.")
        beams = [Beam(bound, settings) for bound in bounds]
        stepper = self.runner.start_decoding(self, input_ids, real, settings.beam_size)
        return self.runner.search(stepper, beams, real.device)

    def _start_decoding(self, input_ids: Tensor, real: Tensor) -> Stepper:
        return ForwardStepper(self, input_ids, real)
