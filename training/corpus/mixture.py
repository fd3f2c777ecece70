"""All that one model is trained on: the corpora of each of its directions, with one vocabulary."""

import dataclasses
import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from vanilla_transformer.corpora.sources import Corpus, chained, open_corpus
from vanilla_transformer.errors import UserError
from vanilla_transformer.hub.cache import cached_folder
from vanilla_transformer.io.directions import Direction, name_of
from vanilla_transformer.io.pairs import MissingLanguage, Pair, Report, Selection
from vanilla_transformer.io.storage import writing

from ..settings.recipes import OptimisationSettings, Recipe
from . import overlap
from .batching import Sentences, TokenPairs
from .clean import json_line
from .prepare import REJECTED, Preparation
from .tokenizer import SAMPLE_PAIRS, PairEncoder, train_tokenizer


def _open_each(specs: Sequence[Any], selections: Sequence[Selection], role: str) -> list[dict[int, Corpus]]:
    """For each pair of languages, the corpora that have it, by their place among the `specs`."""
    found: list[dict[int, Corpus]] = [{} for _ in selections]
    for place, spec in enumerate(specs):
        faults = []
        for selection, own in zip(selections, found, strict=True):
            try:
                corpus = open_corpus(spec, selection, role)
                if selection.by_name:
                    next(corpus.pairs(Report()))
                own[place] = corpus
            except MissingLanguage as error:
                faults.append(error)
        if len(faults) == len(selections):
            raise faults[0]
    return found


def open_directions(
    directions: Sequence[Direction],
    train: Sequence[Any],
    weights: Sequence[float],
    valid: Sequence[Any],
    columns: tuple[str, ...],
    recipe: Recipe,
    quiet: bool,
) -> list[Preparation]:
    """A table that names no languages is in the order of the first direction."""
    firsts = [own for place, own in enumerate(directions) if own[::-1] not in directions[:place]]
    if columns and firsts[1:]:
        raise UserError("--columns is for one pair of languages; name the columns after their languages instead.")
    selections = [Selection(*direction, columns, by_name=bool(firsts[1:])) for direction in firsts]
    opened = zip(
        selections, _open_each(train, selections, "train"), _open_each(valid, selections, "valid"), strict=True
    )
    parts: dict[Direction, Preparation] = {}
    for selection, corpora, validation in opened:
        if not corpora:
            raise UserError(f"No --train corpus has the direction {name_of(selection.languages)}.")
        given = chained(list(validation.values())) if validation else None
        own = Preparation(list(corpora.values()), [weights[n] for n in corpora], given, selection, recipe, quiet)
        parts |= {selection.languages: own, selection.languages[::-1]: mirrored(own)}
    return [parts[direction] for direction in directions]


def mirrored(part: Preparation) -> Preparation:
    return dataclasses.replace(
        part,
        corpora=[corpus.reversed() for corpus in part.corpora],
        valid=part.valid and part.valid.reversed(),
        selection=Selection(*part.selection.languages[::-1]),
        mirror=part,
    )


@dataclasses.dataclass(frozen=True)
class Mixture:
    """`tags` gives for each target language the token that asks for it, if the model needs one."""

    parts: Sequence[Preparation]
    tags: dict[str, str]

    @property
    def originals(self) -> list[Preparation]:
        """Without the directions that only mirror another."""
        return [part for part in self.parts if part.mirror not in self.parts]

    @property
    def validated(self) -> list[Preparation]:
        return [part for part in self.parts if not part.is_back_translated]

    @property
    def validation(self) -> dict[Direction, list[Pair]]:
        return {part.selection.languages: part.validation for part in self.validated}

    def sample(self) -> list[Pair]:
        """Pairs of all directions, in random order."""
        pairs, mirrored_parts = [], [part.mirror for part in self.parts]
        for part in self.originals:
            own = part.training_sample()[: SAMPLE_PAIRS // len(self.originals)]
            if part in mirrored_parts:
                own[::2] = [Pair(target, source) for source, target in own[::2]]
            pairs += own
        random.Random(0).shuffle(pairs)
        return pairs

    def tokenizer(self, vocab_size: int) -> PreTrainedTokenizerFast:
        parts, tags = self.originals, list(self.tags.values())

        def write(folder: Path) -> None:
            train_tokenizer(self.sample(), vocab_size, tags).save_pretrained(folder)

        inputs = [[part.cache_key() for part in parts], vocab_size, tags, len(self.parts)]
        return PreTrainedTokenizerFast.from_pretrained(cached_folder("corpora", "tokenizer", inputs, write))

    def tag_ids(self, tokenizer: PreTrainedTokenizerBase) -> list[tuple[list[int], list[int]]]:
        """For each part, what leads all its sources, and what leads those unlike the validation set.

        The start token marks what a model is to learn from but not imitate: no real source has it.
        """
        ids = tokenizer.get_vocab()
        mark = [ids[tokenizer.unk_token if tokenizer.bos_token is None else tokenizer.bos_token]]
        found = []
        for part in self.parts:
            tag = self.tags.get(part.selection.target_lang)
            found.append((mark, []) if part.is_back_translated else ([ids[tag]], []) if tag else ([], mark))
        return found

    def tokens(
        self, tokenizer: PreTrainedTokenizerBase, settings: OptimisationSettings
    ) -> tuple[TokenPairs, list[str]]:
        """The training pairs, and lines that say what became of each corpus."""
        encoder, lines, found = PairEncoder(tokenizer), [], []
        for part, tags in zip(self.parts, self.tag_ids(tokenizer), strict=True):
            pairs, reports = part.tokens(encoder, *tags, settings)
            found.append(pairs)
            for corpus, (first, *remarks) in zip(part.corpora, reports, strict=True):
                lines += [f"{corpus.name}{self._label(part)}: {first}", *remarks]
        factors = balanced(
            [sum(count * weight for count, weight in own.parts) for own in found], settings.sampling_temperature
        )
        return TokenPairs(
            Sentences([chunk for own in found for chunk in own.source.chunks]),
            Sentences([chunk for own in found for chunk in own.target.chunks]),
            [
                (count, weight * factor)
                for own, factor in zip(found, factors, strict=True)
                for count, weight in own.parts
            ],
            sum(own.lessons for own in found),
        ), lines

    def write_records(self, folder: Path) -> None:
        """Writes what cleaning has dropped, and checksums of the sources that it has kept. Call it after `tokens`."""
        with writing(folder / REJECTED) as rejected:
            for part in filter(lambda part: part.token_folder, self.originals):
                with Path(part.token_folder or "", REJECTED).open("rb") as lines:
                    for record in map(json.loads, lines):
                        record["corpus"] = part.corpora[record["corpus"]].name
                        rejected.write(json_line(record))
        checksums = [np.load(part.token_folder / overlap.FILE) for part in self.parts if part.token_folder]
        with writing(folder / overlap.FILE) as file:
            np.save(file, np.unique(np.concatenate(checksums)))

    def validation_report(self) -> list[str]:
        lines = []
        for part in self.validated:
            origin = part.valid.name if part.valid else "the training corpus"
            lines.append(f"Validating on {len(part.validation):,} pairs from {origin}{self._label(part)}")
            lines += [f"  {remark}" for remark in part.valid_report.remarks()]
        return lines

    def _label(self, part: Preparation) -> str:
        return f" ({name_of(part.selection.languages)})" if self.validated[1:] else ""


def balanced(sizes: Sequence[float], temperature: float) -> list[float]:
    """Factors that make each share of an epoch proportional to size ** (1 / temperature), and keep its length."""
    wanted = [(size / max(sizes)) ** (1 / temperature) for size in sizes]
    return [sum(sizes) / size * share / sum(wanted) for size, share in zip(sizes, wanted, strict=True)]
