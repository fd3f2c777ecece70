"""Whole texts in, translations out."""

import copy
import functools
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from .convert.any_model import in_our_format
from .decoding.loaded_model import LoadedModel
from .decoding.options import LoadOptions, SearchOptions
from .decoding.text_search import TextSearch
from .errors import UserError
from .io.directions import directions_of, matching, require_one, tags_for
from .io.vocabulary import Alphabet
from .model.sentences import segment_limit
from .text.prepare.glossary import Glossary, GlossarySource, term_pairs
from .text.prepare.memory import Memory
from .text.prepare.segments import Plan, Segment, Segmenter
from .text.prepare.spelling import Spelling
from .text.prepare.tracked_text import TrackedText
from .text.results import Result, Translation
from .text.scoring import score_pairs
from .text.translating import translate_plans

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedTokenizerBase

    from .model.translation_config import TranslationConfig
    from .model.translation_model import TranslationModel
    from .pictures.maps import AttentionMaps

# Multilingual models take the target language as a first token, which every sentence needs.
_LANGUAGE_TAG = re.compile(r"\s*(>>[\w-]+<<)\s*")
_WINDOW = 2048  # of a document's texts at once, which bounds the memory
_DERIVED = ("_spelling", "_memories", "_segmenters", "_segmenter", "model", "tokenizer")

Language = str | None


def without_wrapper(model: Any) -> Any:
    """PEFT puts its adapters into the model that it wraps, but keeps a learnt prompt to itself."""
    is_adapted = hasattr(model, "get_base_model") and not model.active_peft_config.is_prompt_learning
    return model.get_base_model() if is_adapted else model


def open_model(name: str | Path | Sequence[str | Path], options: LoadOptions) -> LoadedModel:
    given = [name] if isinstance(name, str | os.PathLike) else name
    names = [in_our_format(one, options.trust_remote_code) for one in given]
    if not names:
        raise UserError("The list of models is empty.")
    if len(names) == 1:
        return LoadedModel.from_name(names[0], options)
    from .decoding.ensemble import Ensemble

    return Ensemble(names, options)


def _listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, Mapping) or hasattr(type(texts), "columns"):  # their keys would be translated
        raise TypeError(f"Translator takes a list of texts, not a {type(texts).__name__}; pass its values or a column.")
    return list(texts)


class Translator:
    """Translates sentence by sentence. Spacing, markup, placeholders, addresses and emoji stay as they are.

    Args:
        beam_size: Left out, the model's own. 1 is greedy search.
        batch_size: How many sentences are translated at once.
        glossary: Terms and the translations that they must get: a CSV or TSV file, a dict, or pairs.
        memory: A TMX file. Its exact matches are used before the model is asked.
        raw: Turns all text handling off: each text goes to the model as it is, as one segment.
        backend: "native" or "torch". Left out, the native engine wherever it can serve.
        source_lang, target_lang: Choose among a model's several directions. A call can choose too.
    """

    def __init__(
        self,
        model: "TranslationModel",
        tokenizer: "PreTrainedTokenizerBase",
        *,
        beam_size: int | None = None,
        batch_size: int = 32,
        glossary: GlossarySource | None = None,
        raw: bool = False,
        backend: str | None = None,
        source_lang: str | None = None,
        target_lang: str | None = None,
        memory: str | os.PathLike | None = None,
    ) -> None:
        model.eval()
        if hasattr(inner := without_wrapper(model), "get_base_model"):
            raise UserError("Translator cannot use a learnt prompt; use the pipeline or PeftModel.generate.")
        loaded = LoadedModel(lambda: (inner, tokenizer), LoadOptions(backend))
        self._start(loaded, beam_size, batch_size, glossary, raw, source_lang, target_lang, memory)

    def _start(
        self,
        loaded: LoadedModel,
        beam_size: int | None = None,
        batch_size: int = 32,
        glossary: GlossarySource | None = None,
        raw: bool = False,
        source_lang: str | None = None,
        target_lang: str | None = None,
        memory: str | os.PathLike | None = None,
    ) -> None:
        if raw and (glossary is not None or memory is not None):
            raise UserError(
                f"A {'glossary' if memory is None else 'memory'} needs the text handling that raw turns off."
            )
        self._search = TextSearch(loaded, SearchOptions(beam_size, batch_size=batch_size))
        is_read_again = glossary is None or isinstance(glossary, str | os.PathLike | Mapping)
        self._glossary: Any = glossary if is_read_again else list(glossary)  # type: ignore[arg-type]
        self._raw, self._memory, self._asked = raw, memory, (source_lang, target_lang)
        self._derive()
        if not self._directions[1:]:
            self._remembered("", Plan())  # a bad file is refused now
        loaded.engine()  # a backend that cannot serve is refused now

    def _derive(self) -> None:
        config, tokenizer = self._config, self._search.tokenizer
        alphabet = Alphabet(tokenizer, config.byte_characters, config.rare_characters)
        self._spelling = Spelling(tokenizer, alphabet, config.source_lang)
        self._memories, self._segmenters = dict[tuple[str, str], Memory](), dict[tuple[str, str], Segmenter]()
        self._choose_direction(*self._asked)

    def __copy__(self) -> "Translator":
        vars(other := object.__new__(type(self))).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Without all that use has filled in, so that `datasets` gives one fingerprint until a setting changes."""
        state = {name: value for name, value in vars(self).items() if name not in _DERIVED}
        files = [Path(given) for given in (self._glossary, self._memory) if isinstance(given, str | os.PathLike)]
        state["_search"] = TextSearch(self._search.model, self._search.options)
        return state | {"_file_times": [path.stat().st_mtime_ns for path in files]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._derive()

    def _choose_direction(self, source_lang: str | None, target_lang: str | None) -> None:
        """While the target is open, each text must bring its tag. Of several sources, the first cuts the sentences."""
        config, search = self._config, self._search
        self._directions, self._tags = matching(config, source_lang, target_lang), tags_for(directions_of(config))
        self._asked = source_lang, target_lang
        limit = min(segment_limit(config.longest_source), search.ceiling - bool(self._tags))
        if (direction := self._directions[0]) not in self._segmenters:
            self._segmenters[direction] = Segmenter(
                self._spelling,
                Glossary(term_pairs(self._glossary, *direction)),
                direction[0] or "en",
                direction[1],
                limit,
                lambda text: len(search.encode_sources([text])[0]),
            )
        self._segmenter = self._segmenters[direction]

    def _remembered(self, text: str, plan: Plan) -> Plan:
        """The memory is read when a direction first needs it."""
        if self._memory is None:
            return plan
        if (direction := self._directions[0]) not in self._memories:
            self._memories[direction] = Memory(Path(self._memory), *direction)
        return self._memories[direction].applied(text, plan)

    def _towards(self, source_lang: str | None, target_lang: str | None) -> "Translator":
        if not source_lang and not target_lang:
            return self
        (other := copy.copy(self))._choose_direction(source_lang or self._asked[0], target_lang or self._asked[1])
        return other

    def _for_corpus(self, source_lang: str, target_lang: str) -> "Translator":
        """A corpus may call the languages of a model with one direction what it likes."""
        return self._towards(source_lang, target_lang) if self._config.directions else self

    def _tag(self) -> str:
        require_one(self._directions, 1)
        return self._tags.get(self._directions[0][1], "")

    @classmethod
    def from_pretrained(
        cls,
        name: str | Path | Sequence[str | Path],
        *,
        device: "str | torch.device | None" = None,
        precision: str = "fp32",
        cuda_graphs: bool = False,
        backend: str | None = None,
        trust_remote_code: bool = False,
        **options: Any,
    ) -> "Translator":
        """`name` is a folder or a Hub id, or a list of them for an ensemble.

        `precision` is fp32, bf16, fp16 or int8, and `options` go to the constructor. A model that was saved with code
        of its own needs `trust_remote_code`, which runs that code.
        """
        loading = LoadOptions(backend, precision, device, cuda_graphs, trust_remote_code)
        return cls._of(open_model(name, loading), **options)

    @classmethod
    def _of(cls, loaded: LoadedModel, **options: Any) -> "Translator":
        if cls.__init__ is Translator.__init__:
            (translator := cls.__new__(cls))._start(loaded, **options)
        else:  # a subclass's own constructor expects the model itself
            (translator := cls(*loaded.on_torch(), **options))._search.model = loaded
        return translator

    @functools.cached_property
    def model(self) -> "TranslationModel":
        """Loaded when first touched. Later changes to it take effect, on either backend."""
        return self._search.model.on_torch()[0]

    @functools.cached_property
    def tokenizer(self) -> "PreTrainedTokenizerBase":
        return self._search.model.on_torch()[1]

    @property
    def backend(self) -> str:
        """What would translate now: "native" or "torch"."""
        return "native" if not self._search.request().uncovered() and self._search.model.engine() else "torch"

    @property
    def _config(self) -> "TranslationConfig":
        return self._search.model.config

    @overload
    def translate(self, text: str, *, source_lang: Language = None, target_lang: Language = None) -> str: ...  # type: ignore[overload-overlap]

    @overload
    def translate(
        self, text: Iterable[str], *, source_lang: Language = None, target_lang: Language = None
    ) -> list[str]: ...

    def translate(
        self, text: str | Iterable[str], *, source_lang: Language = None, target_lang: Language = None
    ) -> str | list[str]:
        """A string gives a string, a list a list. Doubts about a translation are raised as Python warnings."""
        results = self._towards(source_lang, target_lang).translate_with_details(
            [text] if isinstance(text, str) else text
        )
        for number, result in enumerate(results, 1):
            for warning in result.warnings:
                warnings.warn(warning if isinstance(text, str) else f"Text {number}: {warning}", stacklevel=2)
        texts = [result.translations[0].text for result in results]
        return texts[0] if isinstance(text, str) else texts

    def _best(self, texts: Iterable[str]) -> list[str]:
        return [result.translations[0].text for result in self.translate_with_details(texts)]

    def translate_with_details(
        self,
        texts: Iterable[str],
        *,
        n_best: int = 1,
        confidences: bool = False,
        alignment: bool = False,
        source_lang: Language = None,
        target_lang: Language = None,
    ) -> list[Result]:
        """For each text, up to `n_best` different translations with their scores, and any warnings about the best.

        `confidences` adds the probability of each token, and `alignment` approximate links between the words.
        """
        if isinstance(texts, str):
            raise TypeError("translate_with_details takes a list of texts.")
        texts = _listed(texts)
        if alignment:
            self._search.require_attention("an alignment")
        self = self._towards(source_lang, target_lang)
        languages = self._segmenter.source_lang, self._segmenter.target_lang
        plans, spelling = [(text, self._plan(text)) for text in texts], None if self._raw else self._spelling
        return translate_plans(self._search, spelling, languages, plans, n_best, confidences, alignment)

    def translate_file(
        self,
        source: str | os.PathLike,
        target: str | os.PathLike,
        *,
        format: str | None = None,
        overwrite: bool = False,
        source_lang: Language = None,
        target_lang: Language = None,
    ) -> None:
        """Translates a document, or each one in a folder. Left out, the format follows from a file's ending."""
        from .documents.files import translate_files

        self = self._towards(source_lang, target_lang)
        if self._raw and (format := format or "lines") != "lines":
            raise UserError(f"The format {format} needs the text handling that raw turns off.")
        warn = functools.partial(warnings.warn, stacklevel=3)
        translate_files(Path(source), Path(target), format, overwrite, self._direction(), self._in_windows, warn)

    def _direction(self) -> tuple[Language, Language]:
        """The source is None while it is open."""
        require_one(self._directions, 1)
        return None if self._directions[1:] else self._directions[0][0], self._directions[0][1]

    def _in_windows(self, texts: list[str]) -> Iterator[Result]:
        for start in range(0, len(texts), _WINDOW):
            yield from self.translate_with_details(texts[start : start + _WINDOW])

    @overload
    def score(  # type: ignore[overload-overlap]
        self, source: str, translation: str, *, alignment: bool = False, target_lang: Language = None
    ) -> Translation: ...

    @overload
    def score(
        self,
        source: Iterable[str],
        translation: Iterable[str],
        *,
        alignment: bool = False,
        target_lang: Language = None,
    ) -> list[Translation]: ...

    def score(
        self,
        source: str | Iterable[str],
        translation: str | Iterable[str],
        *,
        alignment: bool = False,
        target_lang: Language = None,
    ) -> Translation | list[Translation]:
        """How likely the model finds your own translations, token by token. Two strings give one, two lists a list."""
        if isinstance(source, str) != isinstance(translation, str):
            raise TypeError("score takes two strings, or two lists of strings.")
        if alignment:
            self._search.require_attention("an alignment")
        sides = [[side] if isinstance(side, str) else _listed(side) for side in (source, translation)]
        if len(sides[0]) != len(sides[1]):
            raise UserError(f"There are {len(sides[0])} sources but {len(sides[1])} translations; they must match.")
        scored = score_pairs(
            self._search, self._readable, sides[0], sides[1], alignment, self._towards(None, target_lang)._tag()
        )
        return scored[0] if isinstance(source, str) else scored

    def attention(self, text: str, translation: str | None = None, *, target_lang: Language = None) -> "AttentionMaps":
        """What each head attends to as the model reads `text`, as one segment, and writes its translation or yours."""
        from .text.attention_maps import attention_maps

        return attention_maps(
            self._search, self._readable(text).text, translation, self._towards(None, target_lang)._tag()
        )

    def _readable(self, text: str) -> TrackedText:
        source = TrackedText.of(text)
        return source if self._raw else self._spelling.normalised(self._spelling.with_known_letters(source))

    def _searching_with(self, options: SearchOptions) -> "Translator":
        """A copy that shares what is known about the tokenizer."""
        other = copy.copy(self)
        other._search = TextSearch(self._search.model, options)
        return other

    def _plan(self, text: str) -> Plan:
        if not isinstance(text, str):
            raise TypeError(f"Translator takes text, not {type(text).__name__}.")
        tag = _LANGUAGE_TAG.match(text)
        # Marian's tokenizer has its source vocabulary as `encoder`.
        if tag and (tag[1] in self._tags.values() or tag[1] in getattr(self._search.tokenizer, "encoder", ())):
            skipped, prefix = tag.end(), tag[1] + " "
        else:
            skipped, prefix = 0, self._tag() if text.strip() else ""
        if self._raw:
            self._search.require_short(text, self._search.encode_sources([prefix + text[skipped:]])[0], "raw text")
            return Plan([(skipped, Segment(text[skipped:], prefix=prefix) if text.strip() else text)])
        plan = self._remembered(text[skipped:], self._segmenter.plan(text[skipped:], prefix))
        return Plan([(skipped + start, piece) for start, piece in plan.pieces], plan.notes) if skipped else plan
