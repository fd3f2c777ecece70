"""Whether the text handling spoils right translations: python -m benchmarks.harm DATA/scripts/tico FOLDER

The corpus has people's translations of an English file into other languages. For each direction, a toy model learns
them by heart and is kept in FOLDER. Two shares are reported:

- of people's translations, given as the model's output for whatever it is asked, those that come back unchanged and
  with no warning. A source of several sentences is left out, since nobody has translated each by itself;
- of the toy's translations that are right with `raw`, those that are still right by default.
"""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from vanilla_training import train

from vanilla_transformer import Translator
from vanilla_transformer.decoding.result import SearchResult
from vanilla_transformer.decoding.text_search import TextSearch
from vanilla_transformer.engine.datastore import Datastores
from vanilla_transformer.io.lines import read_lines
from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.text.sentences import split_sentences

from .common import table

BY_HEART = {
    "vocab_size": 2000, "d_model": 96, "d_ff": 192, "encoder_layers": 1, "decoder_layers": 2, "batch_tokens": 1500,
    "max_steps": 600, "validate_every": 600, "save_every": 600, "warmup_steps": 30, "fit_length_penalty": False,
    "dropout": 0, "subword_dropout": 0, "lesson_fraction": 0, "joined_fraction": 0, "borrowing_fraction": 0,
    "mark_unlike_pairs": False, "no_clean": True, "beam_size": 2,
}  # fmt: skip


class Person(TextSearch):
    """Answers every search with `answer`."""

    answer = ""

    def best(self, texts: Sequence[str], count: int, stores: Datastores = ()) -> list[list[SearchResult]]:
        (tokens,) = self.encode_targets([self.answer])
        return [[SearchResult(self.answer, ids, tokens)] for ids in self.encode_sources(texts)]


@dataclasses.dataclass
class Share:
    total: int = 0
    spoilt: list[str] = dataclasses.field(default_factory=list)

    def add(self, pair: Pair, found: str, warnings: Sequence[str] = ()) -> None:
        self.total += 1
        if found != pair.target or warnings:
            self.spoilt.append("\n    ".join([pair.source, pair.target, found, *warnings]))

    def __str__(self) -> str:
        return f"{1 - len(self.spoilt) / self.total:.1%} of {self.total}"


def toy(folder: Path, pairs: list[Pair], source_lang: str, target_lang: str) -> Path:
    if not (folder / "model.safetensors").exists():
        train(pairs, folder, valid=pairs[:8], source_lang=source_lang, target_lang=target_lang, **BY_HEART)
    return folder


def by_people(model: Path, pairs: list[Pair]) -> Share:
    translator, share = Translator.from_pretrained(model), Share()
    person = translator.search = Person(translator.search.model, translator.search.options)
    for pair in pairs:
        if len(split_sentences(pair.source, translator.config.source_lang)) > 1:
            continue
        person.answer = pair.target
        (result,) = translator.translate_with_details([pair.source])
        share.add(pair, result.translations[0].text, result.warnings)
    return share


def by_heart(model: Path, pairs: list[Pair]) -> Share:
    sources, share = [pair.source for pair in pairs], Share()
    raw, handled = (Translator.from_pretrained(model, raw=raw).translate_quietly(sources) for raw in (True, False))
    for pair, unhandled, found in zip(pairs, raw, handled, strict=True):
        if unhandled == pair.target:
            share.add(pair, found)
    return share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--languages", nargs="+", help="Left out: all of the corpus.")
    parser.add_argument("--lines", choices=["all", "odd", "even"], default="all", help="Those to judge, from 1.")
    parser.add_argument("--show", action="store_true", help="Print each translation that is spoilt.")
    arguments = parser.parse_args()
    files = {path.suffix[1:]: path for path in sorted(arguments.corpus.parent.glob(f"{arguments.corpus.name}.*"))}
    judged, rows = {"all": slice(None), "odd": slice(0, None, 2), "even": slice(1, None, 2)}[arguments.lines], []
    for language in arguments.languages or [language for language in files if language != "en"]:
        shares = []
        for direction in (("en", language), (language, "en")):
            sides = ([" ".join(line.split()) for line in read_lines(files[side])] for side in direction)
            pairs = list(map(Pair, *sides))[:500]
            model = toy(arguments.folder / "-".join(direction), pairs, *direction)
            shares += [by_people(model, pairs[judged]), by_heart(model, pairs[judged])]
        if arguments.show:
            print(*dict.fromkeys(spoilt for share in shares for spoilt in share.spoilt), sep="\n")
        rows.append([language, *map(str, shares[::2] + shares[1::2])])
    header = ["Language", "People's, from English", "Into English", "A toy's, from English", "Into English"]
    print(table(header, rows))


if __name__ == "__main__":
    main()
