"""How well `Translator` copes with real text: python -m benchmarks.real_text DATA/tatoeba-fr-en/test

Each row changes clean sentences the way users do, and compares the BLEU with that of the clean ones.
"""

import argparse
import random
import re
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from sacrebleu import BLEU

from vanilla_transformer import Translator, bundled_model_path

from .quality import translated

ITEMS = ["{name}", "%s", "%2$s", "{{user}}", "${item}", "%(count)d", "`git status`", "🎂", "<br/>", "ana@example.org"]
ITEMS += ["https://example.com/Open-The/Door?id=7&Lang=fr", "www.example.org/help"]
TAGS = [("<b>", "</b>"), ("<em>", "</em>"), ('<a href="/the/page?x=1">', "</a>"), ("**", "**")]
ROUNDS, ALONE = 5, 400


class Trial:
    def __init__(self, model: str, corpus: str) -> None:
        self.model, self.translator = model, Translator.from_pretrained(model)
        self.clean, self.references, self.sources = translated(self.translator, corpus)
        self.random = random.Random(0)

    def translate(self, texts: Sequence[str], glossary: dict[str, str] | None = None) -> list[str]:
        return Translator.from_pretrained(self.model, glossary=glossary).translate_quietly(texts)

    def bleu(self, texts: Sequence[str], references: Sequence[str] = (), lowercase: bool = False) -> float:
        return BLEU(lowercase=lowercase).corpus_score(texts, [references or self.references]).score


def groups(items: Sequence, size: int) -> list[Sequence]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def row(name: str, found: float, clean: float, remark: str = "") -> None:
    print(f"| {name} | {found:.2f} | {clean:.2f} | {remark} |", flush=True)


def paragraphs(trial: Trial) -> None:
    sources, references, clean = (
        [" ".join(group) for group in groups(texts, 5)] for texts in (trial.sources, trial.references, trial.clean)
    )
    row("Paragraphs of five sentences", trial.bleu(trial.translate(sources), references), trial.bleu(clean, references))


def capitals(trial: Trial) -> None:
    found = trial.translate([source.upper() for source in trial.sources])
    row("Upper case, scored without case", trial.bleu(found, lowercase=True), trial.bleu(trial.clean, lowercase=True))


def punctuation(trial: Trial) -> None:
    curly = trial.translate([source.replace("'", "’") for source in trial.sources])
    row("Typographic apostrophes", trial.bleu(curly), trial.bleu(trial.clean))
    sources, references, clean = (
        [re.sub(r"\s*[.?!]$", "", text) for text in texts] for texts in (trial.sources, trial.references, trial.clean)
    )
    row(
        "No final stop, scored without", trial.bleu(trial.translate(sources), references), trial.bleu(clean, references)
    )


def _without(text: str, items: Sequence[str]) -> str:
    for item in items:
        text = text.replace(item, "")
    return " ".join(text.split())


def _intact(texts: Sequence[str], items: Sequence[Sequence[str]]) -> str:
    """Each item is back as often as it was put in, and an opening tag before its closing one."""
    whole = sum(
        all(text.count(item) == own.count(item) for item in own)
        and all(text.find(opening) < text.rfind(closing) for opening, closing in TAGS if opening in own)
        for text, own in zip(texts, items, strict=True)
    )
    return f"{whole:,} of {len(texts):,} intact"


def insertions(trial: Trial) -> None:
    """One or two items between any two words, and in every other sentence a pair of tags around some words."""
    sources, items = [], []
    for number, source in enumerate(trial.sources):
        words, own = source.split(" "), trial.random.sample(ITEMS, trial.random.randint(1, 2))
        for item in own:
            words.insert(trial.random.randint(0, len(words)), item)
        if number % 2:
            first, last = sorted(trial.random.choices(range(len(words)), k=2))
            opening, closing = trial.random.choice(TAGS)
            words[first] = opening + words[first]
            words[last] += closing
            own += [opening, closing]
        sources.append(" ".join(words))
        items.append(own)
    found = trial.translate(sources)
    rest = [_without(text, own) for text, own in zip(found, items, strict=True)]
    row(
        "Placeholders, tags and addresses put anywhere",
        trial.bleu(rest),
        trial.bleu(trial.clean),
        _intact(found, items),
    )


def replacements(trial: Trial) -> None:
    """A placeholder for a name or number that the reference has too. Scored with that word put back, in its place."""
    inside = {word for text in trial.references for word in re.findall(r"(?<=\w )(?:[A-Z][a-z]+|\d+)\b", text)}
    chosen = {}
    for index, (source, reference) in enumerate(zip(trial.sources, trial.references, strict=True)):
        words = re.findall(r"\w+", source)
        if shared := [
            w for w in words if w in inside and words.count(w) == re.findall(r"\w+", reference).count(w) == 1
        ]:
            chosen[index] = shared[0], trial.random.choice(["%d", "{count}"] if shared[0].isdigit() else ITEMS[:5])
    found = trial.translate([re.sub(rf"\b{word}\b", item, trial.sources[i]) for i, (word, item) in chosen.items()])
    restored = [text.replace(item, word) for text, (word, item) in zip(found, chosen.values(), strict=True)]
    references, clean = [trial.references[i] for i in chosen], [trial.clean[i] for i in chosen]
    intact = _intact(found, [[item] for _, item in chosen.values()])
    row("Placeholders for names and numbers", trial.bleu(restored, references), trial.bleu(clean, references), intact)


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def drawn_glossary(trial: Trial) -> dict[str, str]:
    """Source words whose every sentence has one certain word in its reference, which has it nowhere else."""
    sentences_of: list[dict[str, set[int]]] = [defaultdict(set), defaultdict(set)]
    for side, texts in enumerate(([source.lower() for source in trial.sources], trial.references)):
        for index, text in enumerate(texts):
            for word in _words(text):
                if len(word) >= 4:
                    sentences_of[side][word].add(index)
    by_sentences: list[dict[frozenset[int], list[str]]] = [defaultdict(list), defaultdict(list)]
    for side in (0, 1):
        for word, sentences in sentences_of[side].items():
            by_sentences[side][frozenset(sentences)].append(word)
    return {
        words[0]: by_sentences[1][sentences][0]
        for sentences, words in by_sentences[0].items()
        if len(words) == len(by_sentences[1][sentences]) == 1
    }


def glossary(trial: Trial) -> None:
    terms = drawn_glossary(trial)
    found, used = trial.translate(trial.sources, terms), Counter()
    for source, text, clean in zip(trial.sources, found, trial.clean, strict=True):
        for term in (terms[word].lower() for word in _words(source.lower()) if word in terms):
            used.update(all=1, found=term in _words(text.lower()), clean=term in _words(clean.lower()))
    remark = f"{used['found']:,} of {used['all']:,} uses of {len(terms):,} terms appear; {used['clean']:,} without it"
    row("A glossary drawn from the references", trial.bleu(found), trial.bleu(trial.clean), remark)


def unusual_terms(trial: Trial) -> None:
    """Each term gets two words that the model would not choose. The clean side keeps any word that it chose wrongly."""
    terms = drawn_glossary(trial)
    unusual = {word: " ".join(trial.random.sample(sorted(terms.values()), 2)).lower() for word in terms}
    used = {i: own for i, text in enumerate(trial.sources) if (own := [w for w in _words(text.lower()) if w in terms])}
    found, present = trial.translate([trial.sources[index] for index in used], unusual), Counter()
    sides = found, [trial.clean[index] for index in used], [trial.references[index] for index in used]
    for place, words in enumerate(used.values()):
        for word in words:
            present[unusual[word] in found[place].lower()] += 1
            for texts, written in zip(sides, (unusual, terms, terms), strict=True):
                texts[place] = re.sub(rf"(?i)\b{written[word]}\b", "", texts[place], count=1)
    remark = f"{present[True]:,} of {present.total():,} terms appear"
    row("Unusual terms, scored without them", trial.bleu(found, sides[2]), trial.bleu(sides[1], sides[2]), remark)


def numbers(trial: Trial) -> None:
    """Judged by the references: a run of digits that both the source and the reference have must be there."""
    raw = Translator.from_pretrained(trial.model, raw=True).translate_quietly(trial.sources)
    sides = ([set(re.findall(r"\d+", text)) for text in texts] for texts in (trial.sources, trial.references))
    shared = {index: runs for index, runs in enumerate(map(set.intersection, *sides)) if runs}
    kept, kept_raw = (
        sum(all(run in texts[index] for run in runs) for index, runs in shared.items()) for texts in (trial.clean, raw)
    )
    remark = f"{kept:,} of {len(shared):,} sentences keep all their figures; {kept_raw:,} with `raw`"
    row("Clean, against `raw`", trial.bleu(trial.clean), trial.bleu(raw), remark)


def _time_ratio(work: Callable[[Translator], object], translators: Sequence[Translator]) -> float:
    """The median of interleaved rounds."""
    ratios = []
    for _ in range(ROUNDS):
        seconds = []
        for translator in translators:
            start = time.perf_counter()
            work(translator)
            seconds.append(time.perf_counter() - start)
        ratios.append(seconds[0] / seconds[1])
    return statistics.median(ratios)


def speed(trial: Trial) -> None:
    translators = [Translator.from_pretrained(trial.model, raw=raw) for raw in (False, True)]
    batches = _time_ratio(lambda own: own.translate_quietly(trial.sources), translators)
    alone = _time_ratio(lambda own: [own.translate_quietly([text]) for text in trial.sources[:ALONE]], translators)
    print(f"Time against `raw`: {batches:.2f} in batches, and {alone:.2f} for one sentence at a time.")


def main() -> None:
    parts = {
        part.__name__: part
        for part in (
            paragraphs,
            capitals,
            punctuation,
            insertions,
            replacements,
            glossary,
            unusual_terms,
            numbers,
            speed,
        )
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("--model", default=bundled_model_path())
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    trial = Trial(arguments.model, arguments.corpus)
    print("| Input | BLEU | Clean BLEU | Also |\n|---|--:|--:|---|")
    for name in arguments.only:
        trial.random.seed(0)
        parts[name](trial)


if __name__ == "__main__":
    main()
