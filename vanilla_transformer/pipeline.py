"""Importing this restores `pipeline("translation")`, in which our models get all that `Translator` does."""

import functools
import itertools
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from types import GeneratorType
from typing import TYPE_CHECKING, Any

from torch.utils.data import Dataset, IterableDataset
from transformers import AutoModelForSeq2SeqLM, pipelines

from .decoding.options import SearchOptions
from .edits import edited_files
from .io.languages import closeness
from .model.pipeline_translation import TranslationPipeline
from .model.request import meant

if TYPE_CHECKING:
    from .translator import Corpora, Translator

_BATCH_SIZE, _WINDOW_BATCHES = 32, 16


class WholeTextPipeline(TranslationPipeline):
    """Other kinds of model are left to the base class."""

    @functools.cached_property
    def _translators(self) -> dict[tuple[str, ...], "Translator"]:
        return {}

    def _translator(self, memory: "Corpora | None") -> "Translator":
        """One for each memory, so that its index is opened once."""
        from .translator import Translator  # it may be the very module whose import led here

        names = tuple(map(str, [memory] if isinstance(memory, str | os.PathLike) else memory or ()))
        if names not in self._translators:
            self._translators[names] = Translator(self.model, self.tokenizer, memory=names)
        return self._translators[names]

    def _takes_whole_texts(self) -> bool:
        """Not if the base class is edited. A model that brings its own code has its own copy of our classes."""
        from .translator import without_wrapper

        bases = [kind.__name__ for kind in type(without_wrapper(self.model)).__mro__]
        return "TranslationModel" in bases and not {"pipeline_translation.py", "sentences.py"} & set(edited_files())

    def _is_same_language(self, asked: str, known: str) -> bool:
        return closeness(asked, known) > 0

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        is_table = isinstance(inputs, dict) or hasattr(inputs, "column_names")
        wants_ids = kwargs.get("return_tensors", self._postprocess_params.get("as_ids"))
        if not self._takes_whole_texts() or is_table or args or wants_ids:
            return super().__call__(inputs, *args, **kwargs)
        kwargs.pop("num_workers", None)
        batch_size = kwargs.pop("batch_size", None) or self._batch_size
        reading, settings, _ = self._sanitize_parameters(**kwargs)
        reading, settings = {**self._preprocess_params, **reading}, {**self._forward_params, **settings}
        saved = settings.get("generation_config") or self.model.generation_config
        count = settings.pop("num_return_sequences", None) or saved.num_return_sequences or 1
        translator = self._translator(settings.pop("memory", None))
        options = SearchOptions(batch_size=batch_size or _BATCH_SIZE, keywords=meant(settings))
        translator = translator.towards(reading.get("src_lang"), reading.get("tgt_lang"))
        translator = translator.searching_with(options)
        if isinstance(inputs, str):
            return _translated(translator, [inputs], count)[0]
        if isinstance(inputs, GeneratorType | IterableDataset):  # the next text may be long in coming
            return _streamed(translator, inputs, count, batch_size or 1)
        if isinstance(inputs, Dataset):
            texts = (inputs[index] for index in range(len(inputs)))  # type: ignore[arg-type]
            return _streamed(translator, texts, count, (batch_size or _BATCH_SIZE) * _WINDOW_BATCHES)
        return [found[0] if count == 1 else found for found in _translated(translator, list(inputs), count)]


def _translated(translator: "Translator", texts: list[str], count: int) -> list[list[dict[str, str]]]:
    """Always `count` for each text: where there are fewer different ones, the last is repeated."""
    translated = []
    for text, result in zip(texts, translator.translate_with_details(texts, n_best=count), strict=True):
        for warning in result.warnings:
            warnings.warn(f"{text[:40]!r}: {warning}", stacklevel=3)
        found = result.translations + result.translations[-1:] * (count - len(result.translations))
        translated.append([{"translation_text": translation.text} for translation in found])
    return translated


def _streamed(translator: "Translator", texts: Iterable[str], count: int, size: int) -> Iterator[list[dict[str, str]]]:
    remaining = iter(texts)
    while window := list(itertools.islice(remaining, size)):
        yield from _translated(translator, window, count)


class _TaskAliases(dict):
    """Also answers to translation_XX_to_YY, for any two languages. transformers looks up exact names only."""

    def __contains__(self, task: object) -> bool:
        return super().__contains__(task) or re.fullmatch(r"translation_.+_to_.+", str(task)) is not None

    def __missing__(self, task: str) -> str:
        if task not in self:
            raise KeyError(task)
        return "translation"


if "translation" not in pipelines.PIPELINE_REGISTRY.get_supported_tasks():
    getattr(pipelines, "REMOVED_TASKS", {}).pop("translation", None)
    pipelines.PIPELINE_REGISTRY.register_pipeline(
        "translation", WholeTextPipeline, pt_model=AutoModelForSeq2SeqLM, type="text"
    )
    pipelines.PIPELINE_REGISTRY.task_aliases = _TaskAliases(pipelines.PIPELINE_REGISTRY.task_aliases)
    # Otherwise saving a pipeline writes custom_pipelines into config.json.
    del WholeTextPipeline._registered_impl
