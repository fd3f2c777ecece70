"""Whole texts in, translations out. These are the public names; `text/core.py` does the work."""

import copy
import functools
import glob
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypedDict, Unpack, overload

from .convert.any_model import in_our_format
from .decoding.alignment_heads import choose_heads, recorded_heads
from .decoding.loaded_model import LoadedModel
from .decoding.options import LoadOptions, SearchOptions
from .decoding.text_search import TextSearch
from .errors import UserError
from .io.directions import Direction, directions_of, matching, require_one, tags_for
from .io.pairs import Pair
from .io.vocabulary import Alphabet
from .memory.index import Index
from .memory.memory import Memory
from .model.sentences import segment_limit
from .text.core import Core
from .text.glossary import Glossary, GlossarySource, term_pairs
from .text.inline import Unit
from .text.language_tags import LanguageTags
from .text.prepare import Preparer
from .text.results import Outcome, Result, Translation, Wanted, as_result
from .text.scoring import readable, score_pairs
from .text.segment import Segmenter
from .text.spelling import Spelling

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedTokenizerBase

    from .model.translation_config import TranslationConfig
    from .model.translation_model import TranslationModel
    from .pictures.maps import AttentionMaps

_BEST_ALONE = Wanted()
_WINDOW = 2048  # units at once, which bounds the memory
_DERIVED = ("_spelling", "_heads", "_preparers", "model", "tokenizer")

Language = str | None
Corpora = str | os.PathLike | Sequence[str | os.PathLike]


class Options(TypedDict, total=False):
    """The keywords of `Translator`."""

    beam_size: int | None
    batch_size: int
    glossary: GlossarySource | None
    raw: bool
    source_lang: Language
    target_lang: Language
    memory: Corpora | None


def without_wrapper(model: "TranslationModel") -> "TranslationModel":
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


def _memory_indexes(names: Sequence[str | os.PathLike], direction: Direction) -> list[Index]:
    from .corpora.memories import open_memories  # its readers take a while to import

    return open_memories(names, direction)


def _listed(texts: Iterable[str], taker: str = "Translator") -> list[str]:
    if isinstance(texts, Mapping) or hasattr(type(texts), "columns"):  # their keys would be translated
        raise TypeError(f"Translator takes a list of texts, not a {type(texts).__name__}; pass its values or a column.")
    texts = list(texts)
    for text in texts:
        if not isinstance(text, str):
            raise TypeError(f"{taker} takes text, not {type(text).__name__}.")
    return texts


class Translator:
    """Translates sentence by sentence. Spacing, markup, placeholders, addresses and emoji stay as they are.

    Args:
        beam_size: Left out, the model's own. 1 is greedy search.
        batch_size: How many sentences are translated at once.
        glossary: Terms and the translations that they must get: a CSV or TSV file, a dict, or pairs.
        memory: A corpus of earlier translations, or a list of them. An exact match gives its translation, and similar
            sentences guide the model.
        raw: Turns all text handling off: each text goes to the model as it is, as one segment.
        backend: "native" or "torch". Left out, the native engine wherever it can serve.
        source_lang, target_lang: Choose among a model's several directions. A call can choose too.
    """

    def __init__(
        self,
        model: "TranslationModel",
        tokenizer: "PreTrainedTokenizerBase",
        *,
        backend: str | None = None,
        **options: Unpack[Options],
    ) -> None:
        model.eval()
        inner = without_wrapper(model)
        if hasattr(inner, "get_base_model"):
            raise UserError("Translator cannot use a learnt prompt; use the pipeline or PeftModel.generate.")
        self._start(LoadedModel(lambda: (inner, tokenizer), LoadOptions(backend)), **options)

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
        **options: Unpack[Options],
    ) -> Self:
        """`name` is a folder or a Hub id, or a list of them for an ensemble.

        `precision` is fp32, bf16, fp16 or int8, and `options` go to the constructor. A model that was saved with code
        of its own needs `trust_remote_code`, which runs that code.
        """
        loading = LoadOptions(backend, precision, device, cuda_graphs, trust_remote_code)
        return cls.from_loaded(open_model(name, loading), **options)

    @functools.cached_property
    def model(self) -> "TranslationModel":
        """Loaded when first touched. Later changes to it take effect, on either backend."""
        return self.search.model.on_torch()[0]

    @functools.cached_property
    def tokenizer(self) -> "PreTrainedTokenizerBase":
        return self.search.model.on_torch()[1]

    @property
    def backend(self) -> str:
        """What would translate now: "native" or "torch"."""
        return "native" if not self.search.request().uncovered() and self.search.model.engine() else "torch"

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
        results = self.towards(source_lang, target_lang).translate_with_details(
            [text] if isinstance(text, str) else text
        )
        for number, result in enumerate(results, 1):
            for warning in result.warnings:
                warnings.warn(warning if isinstance(text, str) else f"Text {number}: {warning}", stacklevel=2)
        texts = [result.translations[0].text for result in results]
        return texts[0] if isinstance(text, str) else texts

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
            self.search.require_attention("an alignment")
        wanted = Wanted(n_best, confidences, alignment)
        outcomes = self.towards(source_lang, target_lang).translate_units([Unit.of([text]) for text in texts], wanted)
        return [as_result(text, outcome, wanted) for text, outcome in zip(texts, outcomes, strict=True)]

    def translate_file(
        self,
        source: str | os.PathLike,
        target: str | os.PathLike,
        *,
        format: str | None = None,
        overwrite: bool = False,
        include: Sequence[str] = (),
        exclude: Sequence[str] = (),
        source_lang: Language = None,
        target_lang: Language = None,
    ) -> None:
        """Translates a document, or each one in a folder. Left out, the format follows from a file's ending.

        The patterns `include` and `exclude` choose among a folder's files. Those that are not chosen are copied.
        """
        from .documents.files import translate_file
        from .documents.folders import Selection, translate_folder

        if self._raw:
            format = format or "lines"
            if format != "lines":
                raise UserError(f"The format {format} needs the text handling that raw turns off.")
        chosen, warn = self.towards(source_lang, target_lang), functools.partial(warnings.warn, stacklevel=3)
        paths, languages = (Path(source), Path(target)), chosen.direction()
        if paths[0].is_dir():
            selection = Selection(*([own] if isinstance(own, str) else own for own in (include, exclude)))
            translate_folder(*paths, format, selection, overwrite, languages, chosen.translate_units, warn)
        else:
            for warning in translate_file(*paths, format, overwrite, languages, chosen.translate_units):
                warnings.warn(warning, stacklevel=2)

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
            self.search.require_attention("an alignment")
        sources, targets = (
            [side] if isinstance(side, str) else _listed(side, "score") for side in (source, translation)
        )
        if len(sources) != len(targets):
            raise UserError(f"There are {len(sources)} sources but {len(targets)} translations; they must match.")
        scored = score_pairs(self.towards(None, target_lang).core(), sources, targets, alignment)
        return scored[0] if isinstance(source, str) else scored

    def add_to_memory(
        self, source: str, translation: str, *, source_lang: Language = None, target_lang: Language = None
    ) -> None:
        """The pair counts from the next sentence on, and replaces any translation of that source. No file changes."""
        if self._raw:
            raise UserError("A memory needs the text handling that raw turns off.")
        if not all(side.strip() for side in _listed([source, translation], "add_to_memory")):
            raise UserError("A pair for the memory needs text on both sides.")
        directions = self.towards(source_lang, target_lang)._directions
        require_one(directions, 1)
        self._added[directions[0]].append(Pair(source, translation))

    def attention(self, text: str, translation: str | None = None, *, target_lang: Language = None) -> "AttentionMaps":
        """What each head attends to as the model reads `text`, as one segment, and writes its translation or yours."""
        from .text.attention_maps import attention_maps

        core = self.towards(None, target_lang).core()
        return attention_maps(self.search, readable(core, text).text, translation, core.tags.usual())

    # The commands, the server, the pipeline and the trainer use the following too. The manual does not promise them.

    @classmethod
    def from_loaded(cls, loaded: LoadedModel, **options: Unpack[Options]) -> Self:
        if cls.__init__ is Translator.__init__:
            translator = cls.__new__(cls)
            translator._start(loaded, **options)
        else:  # a subclass's own constructor expects the model itself
            translator = cls(*loaded.on_torch(), **options)
            translator.search.model = loaded
        return translator

    @property
    def config(self) -> "TranslationConfig":
        return self.search.model.config

    def direction(self) -> tuple[Language, Language]:
        """The source is None while it is open."""
        require_one(self._directions, 1)
        return None if self._directions[1:] else self._directions[0][0], self._directions[0][1]

    def towards(self, source_lang: Language, target_lang: Language) -> Self:
        """Gives a copy for these languages."""
        if not source_lang and not target_lang:
            return self
        other = copy.copy(self)
        other._choose_direction(source_lang or self._asked[0], target_lang or self._asked[1])
        return other

    def for_corpus(self, source_lang: str, target_lang: str) -> Self:
        """A corpus may call the languages of a model with one direction what it likes."""
        return self.towards(source_lang, target_lang) if self.config.directions else self

    def searching_with(self, options: SearchOptions) -> Self:
        """Gives a copy that shares what is known about the tokenizer."""
        other = copy.copy(self)
        other.search = TextSearch(self.search.model, options, self._raw)
        return other

    def translate_quietly(self, texts: Iterable[str]) -> list[str]:
        return [result.translations[0].text for result in self.translate_with_details(texts)]

    def translate_units(self, units: Sequence[Unit], wanted: Wanted = _BEST_ALONE) -> Iterator[Outcome]:
        for start in range(0, len(units), _WINDOW):
            yield from self.core().translate(units[start : start + _WINDOW], wanted)

    def _start(
        self,
        loaded: LoadedModel,
        beam_size: int | None = None,
        batch_size: int = 32,
        glossary: GlossarySource | None = None,
        raw: bool = False,
        source_lang: Language = None,
        target_lang: Language = None,
        memory: Corpora | None = None,
    ) -> None:
        self._memory = [memory] if isinstance(memory, str | os.PathLike) else list(memory or ())
        self._added: dict[Direction, list[Pair]] = {direction: [] for direction in directions_of(loaded.config)}
        if raw and (glossary is not None or self._memory):
            needed = "memory" if self._memory else "glossary"
            raise UserError(f"A {needed} needs the text handling that raw turns off.")
        self.search = TextSearch(loaded, SearchOptions(beam_size, batch_size=batch_size), is_exact=raw)
        if not (glossary is None or isinstance(glossary, str | os.PathLike | Mapping)):
            glossary = list(glossary)  # each direction reads it
        self._glossary, self._raw, self._asked = glossary, raw, (source_lang, target_lang)
        self._derive()
        if not self._directions[1:]:
            self.core().preparer.memory.indexes()  # a bad file is refused now
        loaded.engine()  # and so is a backend that cannot serve

    def _derive(self) -> None:
        """Copies share all that this works out."""
        config, tokenizer = self.config, self.search.tokenizer
        alphabet = Alphabet(tokenizer, config.byte_characters, config.rare_characters)
        self._spelling = functools.cache(functools.partial(Spelling, tokenizer, alphabet))
        self._tags, self._preparers = tags_for(directions_of(config)), dict[Direction, Preparer]()
        model, any_tag = self.search.model, min(self._tags.values(), default="")
        self._heads = functools.cache(lambda: recorded_heads(model) or choose_heads(model, any_tag))
        self._choose_direction(*self._asked)

    def _choose_direction(self, source_lang: Language, target_lang: Language) -> None:
        """While the target is open, each text must bring its tag. Of several sources, the first cuts the sentences."""
        self._directions, self._asked = matching(self.config, source_lang, target_lang), (source_lang, target_lang)
        if self._directions[0] not in self._preparers:
            self._preparers[self._directions[0]] = self._preparer(self._directions[0])

    def _preparer(self, direction: Direction) -> Preparer:
        config, search, spelling = self.config, self.search, self._spelling(direction[0])
        segmenter = Segmenter(
            *direction,
            quotes=spelling.quotes,
            limit=min(segment_limit(config.longest_source), search.ceiling - bool(self._tags)),
            count_tokens=lambda text: len(search.encode_sources([text])[0]),
            known_frames=config.known_frames or (),
        )
        load = functools.partial(_memory_indexes, self._memory, direction) if self._memory else None
        memory = Memory(load, self._added.setdefault(direction, []), direction[0])
        return Preparer(spelling, segmenter, Glossary(term_pairs(self._glossary, *direction), direction[0]), memory)

    def core(self) -> Core:
        # Marian's tokenizer has its source vocabulary as `encoder`.
        tags = LanguageTags(self._directions, self._tags, getattr(self.search.tokenizer, "encoder", ()))
        return Core(self.search, self._preparers[self._directions[0]], tags, self._heads, self._raw)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        vars(other).update(vars(self))
        return other

    def __getstate__(self) -> dict[str, object]:
        """Without all that use has filled in, so that `datasets` gives one fingerprint until a setting changes."""
        state = {name: value for name, value in vars(self).items() if name not in _DERIVED}
        paths = [Path(given) for given in (self._glossary, *self._memory) if isinstance(given, str | os.PathLike)]
        files = sorted(file for path in paths for file in path.parent.glob(f"{glob.escape(path.name)}*"))  # or a prefix
        state["search"] = TextSearch(self.search.model, self.search.options, self._raw)
        return state | {"_file_times": [path.stat().st_mtime_ns for path in files]}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self._derive()
