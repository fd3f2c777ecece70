"""`pipeline("translation")`, which transformers 5 no longer ships."""

import re
import warnings
from types import GeneratorType
from typing import Any

from torch.utils.data import Dataset
from transformers import Pipeline

_SIDES = ("source_lang", "target_lang")


def _listed(directions: list[list[Any]]) -> str:
    return ", ".join(f"{source}:{target}" for source, target in directions)


def for_rows(settings: dict[str, Any], count: int) -> dict[str, Any]:
    """One prefix serves every text of a batch."""
    prefixes = {name: settings.get(name) for name in ("decoder_input_ids", "decoder_attention_mask")}
    return settings | {name: rows.expand(count, -1) for name, rows in prefixes.items() if rows is not None}


class TranslationPipeline(Pipeline):
    """Translates each input as one segment, unlike the package's subclass. Other keywords go to `generate()`."""

    _load_tokenizer = True
    _load_processor = False
    _load_image_processor = False
    _load_video_processor = False
    _load_feature_extractor = False
    # When this is True, the base class takes the generation arguments away from us.
    _pipeline_calls_generate = False

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """A string, a list or a dataset's column gives a list; a torch Dataset or a generator, an iterator."""
        if isinstance(inputs, dict) or hasattr(inputs, "column_names"):
            raise TypeError('Pass one column of text, such as dataset["fr"] or KeyDataset(dataset, "fr").')
        if isinstance(inputs, str | GeneratorType | Dataset):
            return super().__call__(inputs, *args, **kwargs)
        inputs = list(inputs)
        results = super().__call__(inputs, *args, **kwargs) if inputs else []
        return [result[0] if len(result) == 1 else result for result in results]

    def _sanitize_parameters(
        self,
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        truncation: bool | None = None,
        clean_up_tokenization_spaces: bool | None = None,
        return_tensors: bool | None = None,
        return_text: bool | None = None,
        **generate_kwargs: Any,
    ) -> tuple[dict[str, Any], dict[str, Any], dict[str, Any]]:
        if named := re.fullmatch(r"translation_(.+)_to_(.+)", self.task or ""):
            src_lang, tgt_lang = src_lang or named[1], tgt_lang or named[2]
        generate_kwargs.update(generate_kwargs.pop("generate_kwargs", {}))
        reading: dict[str, Any] = {} if truncation is None else {"truncation": truncation}
        reading |= {name: given for name, given in (("src_lang", src_lang), ("tgt_lang", tgt_lang)) if given}
        self._directions(src_lang, tgt_lang)
        writing = {} if clean_up_tokenization_spaces is None else {"clean_up": clean_up_tokenization_spaces}
        writing |= {} if return_tensors is None else {"as_ids": return_tensors}
        return reading, generate_kwargs, writing

    def _directions(self, *asked: str | None) -> list[list[Any]]:
        """Those of the model that fit a source and a target language."""
        config = self.model.config
        found = known = getattr(config, "directions", None) or [[getattr(config, name, None) for name in _SIDES]]
        for side, language in enumerate(asked):
            found = [
                own for own in found if not (language and own[side]) or self._is_same_language(language, own[side])
            ]
            if not found:
                listed = " or ".join(dict.fromkeys(repr(own[side]) for own in known))
                raise ValueError(f"This model's {_SIDES[side]} is {listed}, not {language!r}: it has {_listed(known)}.")
        return found

    def _tag(self, text: str, src_lang: str | None, tgt_lang: str | None) -> str:
        tags, asked = ({f">>{own[1]}<<" for own in self._directions(*pair)} for pair in ((), (src_lang, tgt_lang)))
        if len(tags) == 1 or text.startswith(tuple(tags)):
            return ""
        if len(asked) > 1:
            raise ValueError(f"This model translates {_listed(self._directions())}; choose one with tgt_lang.")
        return asked.pop()

    def _is_same_language(self, asked: str, known: str) -> bool:
        return asked.lower() == known.lower()

    @property
    def _task_settings(self) -> dict[str, Any]:
        """Models such as T5 keep a prompt prefix and search settings for each language pair."""
        by_task = getattr(self.model.config, "task_specific_params", None) or {}
        if self.task not in by_task and (tasks := [task for task in by_task if task.startswith("translation_")]):
            raise ValueError(f"This model needs the languages in the task's name: {', '.join(tasks)}.")
        return by_task.get(self.task, {})

    def preprocess(
        self, text: Any, truncation: bool = False, src_lang: str | None = None, tgt_lang: str | None = None
    ) -> dict[str, Any]:
        if not isinstance(text, str):
            raise TypeError(f"The translation pipeline takes text, not {type(text).__name__}.")
        prompt = self._task_settings.get("prefix", "") + self._tag(text, src_lang, tgt_lang) + text
        encoded = self.tokenizer(prompt, return_tensors="pt", truncation=truncation, verbose=False)
        length, limit = encoded["input_ids"].shape[1], self.tokenizer.model_max_length
        if length > limit:
            raise ValueError(
                f"An input has {length} tokens, and the limit for one segment is {limit}. Split it into "
                "sentences, or use vanilla_transformer.Translator, which does that for you."
            )
        return {"input_ids": encoded["input_ids"], "attention_mask": encoded["attention_mask"], "text": text}

    def _forward(self, batch: dict[str, Any], **generate_kwargs: Any) -> dict[str, Any]:
        settings = {name: value for name, value in self._task_settings.items() if name != "prefix"} | generate_kwargs
        sequences = self.model.generate(
            input_ids=batch["input_ids"],
            attention_mask=batch["attention_mask"],
            **for_rows(settings, len(batch["input_ids"])),
        )
        sequences = getattr(sequences, "sequences", sequences)
        return {"sequences": sequences.unflatten(0, (len(batch["input_ids"]), -1)), "text": batch["text"]}

    def postprocess(self, output: dict[str, Any], clean_up: bool = False, as_ids: bool = False) -> Any:
        if as_ids:
            return [{"translation_token_ids": ids} for ids in output["sequences"][0]]
        sequences, text = output["sequences"][0].tolist(), output["text"]
        if not text.strip():  # a model would invent words for it
            return [{"translation_text": text} for _ in sequences]
        if self.tokenizer.eos_token_id not in sequences[0][1:]:
            warnings.warn(f"The translation of {text[:40]!r} stopped at the length limit.", stacklevel=2)
        texts = self.tokenizer.batch_decode(sequences, skip_special_tokens=True, clean_up_tokenization_spaces=clean_up)
        return [{"translation_text": translation} for translation in texts]
