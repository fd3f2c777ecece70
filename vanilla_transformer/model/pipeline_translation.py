"""`pipeline("translation")`, which transformers 5 no longer ships."""

import re
import warnings
from collections.abc import Iterator
from types import GeneratorType
from typing import Any

from torch.utils.data import Dataset
from transformers.pipelines.base import ChunkPipeline

from .sentences import join_text, segment_limit, split_text

_SIDES = ("source_lang", "target_lang")


def _listed(directions: list[list[Any]]) -> str:
    return ", ".join(f"{source}:{target}" for source, target in directions)


def for_rows(settings: dict[str, Any], count: int) -> dict[str, Any]:
    """One prefix serves every text of a batch."""
    prefixes = {name: settings.get(name) for name in ("decoder_input_ids", "decoder_attention_mask")}
    return settings | {name: rows.expand(count, -1) for name, rows in prefixes.items() if rows is not None}


def segments_of(text: str, config: Any, tokenizer: Any, language: str | None) -> tuple[list[str], list[str]]:
    """`split_text`, with the limits of one of our models."""
    ceiling = config.length_ceiling or tokenizer.model_max_length
    limit = min(segment_limit(config.longest_source), ceiling - 1)  # a tag may come before it
    return split_text(text, language, lambda piece: len(tokenizer(piece, verbose=False)["input_ids"]) <= limit)


class TranslationPipeline(ChunkPipeline):
    """Translates sentence by sentence. Keywords that it does not know go to `generate()`."""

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
        reading |= {} if return_tensors is None else {"in_one_piece": return_tensors}
        self._directions(src_lang, tgt_lang)
        writing = {} if clean_up_tokenization_spaces is None else {"clean_up": clean_up_tokenization_spaces}
        writing |= {} if return_tensors is None else {"as_ids": return_tensors}
        return reading, generate_kwargs, writing

    def _directions(self, *asked: str | None) -> list[list[Any]]:
        """Those of the model that fit a source and a target language."""
        config = self.model.config
        found = known = getattr(config, "directions", None) or [[getattr(config, name, None) for name in _SIDES]]
        for side, language in enumerate(asked):
            if language and not {None, "mul"} & {own[side] for own in found}:  # "mul" is the code for several
                exact = [own for own in found if own[side] == language]
                found = exact or [own for own in found if self._is_same_language(language, own[side])]
            if not found:
                listed = " or ".join(dict.fromkeys(repr(own[side]) for own in known))
                raise ValueError(f"This model's {_SIDES[side]} is {listed}, not {language!r}: it has {_listed(known)}.")
        return found

    def _tag(self, text: str, src_lang: str | None, tgt_lang: str | None) -> tuple[str, str]:
        """The tag that asks for the target language, if the model needs one, and the text without a tag of its own."""
        tags, asked = ({f">>{own[1]}<<" for own in self._directions(*pair)} for pair in ((), (src_lang, tgt_lang)))
        if len(tags) == 1:
            return "", text
        for tag in filter(text.startswith, tags):
            return tag, text.removeprefix(tag).lstrip(" ")
        if len(asked) > 1:
            raise ValueError(f"This model translates {_listed(self._directions())}; choose one with tgt_lang.")
        return asked.pop(), text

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
        self,
        text: Any,
        truncation: bool = False,
        src_lang: str | None = None,
        tgt_lang: str | None = None,
        in_one_piece: bool = False,
    ) -> Iterator[dict[str, Any]]:
        """Yields each segment. One of another kind of model, such as T5, is the whole text."""
        if not isinstance(text, str):
            raise TypeError(f"The translation pipeline takes text, not {type(text).__name__}.")
        tgt_lang = tgt_lang or getattr(self.model.config, "target_lang", None)
        tag, text = self._tag(text, src_lang, tgt_lang)
        source_lang, target_lang = self._directions(src_lang, tgt_lang)[0]
        if hasattr(self.model.config, "longest_source") and not in_one_piece:
            segments, gaps = segments_of(text, self.model.config, self.tokenizer, source_lang)
        else:
            segments, gaps = ([text], ["", ""]) if text.strip() else ([], [text])
        for number, segment in enumerate(segments or [""], 1):
            prompt = self._task_settings.get("prefix", "") + tag + segment
            encoded = self.tokenizer(prompt, return_tensors="pt", truncation=truncation, verbose=False)
            length, limit = encoded["input_ids"].shape[1], self.tokenizer.model_max_length
            if length > limit:
                raise ValueError(f"An input has {length} tokens, and the limit is {limit}; split it into sentences.")
            notes = {"segment": segment, "gaps": gaps, "language": tag.strip("<>") or target_lang or ""}
            yield {**encoded, **notes, "is_last": number >= len(segments)}

    def _forward(self, batch: dict[str, Any], **generate_kwargs: Any) -> dict[str, Any]:
        settings = {name: value for name, value in self._task_settings.items() if name != "prefix"} | generate_kwargs
        input_ids, attention_mask = batch["input_ids"], batch["attention_mask"]
        output = self.model.generate(
            input_ids=input_ids, attention_mask=attention_mask, **for_rows(settings, len(input_ids))
        )
        sequences = getattr(output, "sequences", output).unflatten(0, (len(input_ids), -1))
        return {"sequences": sequences, **{name: batch[name] for name in ("segment", "gaps", "language", "is_last")}}

    def postprocess(self, outputs: list[dict[str, Any]], clean_up: bool = False, as_ids: bool = False) -> Any:
        """The second translation of a text, if it is asked for, has the second of each of its segments."""
        first = outputs[0]
        if as_ids:
            return [{"translation_token_ids": ids} for ids in first["sequences"][0]]
        if not first["segment"]:
            return [{"translation_text": first["gaps"][0]} for _ in first["sequences"][0]]
        by_segment = []
        for output in outputs:
            rows = output["sequences"][0].tolist()
            if self.tokenizer.eos_token_id not in rows[0][1:]:
                warnings.warn(
                    f"The translation of {output['segment'][:40]!r} stopped at the length limit.", stacklevel=2
                )
            by_segment.append(
                self.tokenizer.batch_decode(rows, skip_special_tokens=True, clean_up_tokenization_spaces=clean_up)
            )
        texts = (join_text(own, first["gaps"], first["language"]) for own in zip(*by_segment, strict=True))
        return [{"translation_text": text} for text in texts]
