"""Puts a glossary's terms in place of the words that the model chose for them, and leaves the rest alone."""

import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

import regex

from ...decoding.result import SearchResult
from ...decoding.text_search import TextSearch
from ...io.languages import base_language, capitalised
from ..candidate import Candidate, Edit, occurrences
from ..frames import expects_stop
from ..glossary import LONGEST_ENDING, SHORTEST_STEM, Term
from ..links import Range
from ..notices import Notice

_MEANINGS = 4  # how many of the model's own translations of a term to consider
_LEAST_MISFIT = 4.0  # the log-probability that a sentence must lose by a word for that word not to fit
_MOST_SPANS = 8  # of a sentence in which senses are doubted, since each doubt takes passes over all of it
_WORD = regex.compile(r"\w")
# CLDR has no English spelling: "an" before a vowel's sound, and the plurals "cities" and "boxes".
_A_OR_AN = regex.compile(r"(?r)\b[Aa]n?(?= $) ")
_TAKES_AN = regex.compile(r"(?i)[aio]|e(?!u)|u(?!\P{L}|.[aeiou])|hour|hon[eo]")
_PLURALS = {r"(?<=[^aeiou])y$": "ies", r"(?<=[sxz]|[cs]h)$": "es", "$": "s"}


def missing_terms(candidate: Candidate) -> dict[int, Term]:
    """Gives the terms that the output has less often than the sentence, by their positions."""
    replaced = {one.start for one in candidate.prompt.stand_ins}
    spans = candidate.prompt.sentence.unit.span_at.items()
    terms = {at: span for at, span in spans if isinstance(span, Term) and at not in replaced}
    counts = Counter(term.targets for term in terms.values())
    missing = {targets for targets, count in counts.items() if len(_written(targets, candidate.text)) < count}
    return {at: term for at, term in terms.items() if term.targets in missing}


def restore_terms(
    missing: Mapping[Candidate, Mapping[int, Term]], search: TextSearch, known_frames: Collection[str]
) -> None:
    """What the model makes of a term outside any sentence shows how a sentence has inflected it, or understood it."""
    tasks = [(one, at, term) for one, terms in missing.items() for at, term in terms.items()]
    texts = [
        candidate.prompt.sentence.prefix + term.source + "." * expects_stop(known_frames, term.source)
        for candidate, _, term in tasks
    ]
    for (candidate, position, term), alone in zip(tasks, search.best(texts, _MEANINGS) if tasks else (), strict=True):
        stretch = _narrowed(candidate.words_for(position, position + 1), candidate.text, alone[0].text.rstrip("."))
        written = _written(term.targets, candidate.text)
        if stretch and any(start < stretch[1] and stretch[0] < end for start, end in written):
            continue
        form = _form(candidate, stretch, term, alone, search)
        if form and stretch:
            _replace(candidate, stretch, position, form)
        elif form:
            candidate.edits.append(Edit(position, form, None))


def _narrowed(stretch: Range | None, text: str, meaning: str) -> Range | None:
    """The links may take in an article or a preposition, which the term's own translation lacks."""
    inside = (own for own in occurrences(meaning, text) if stretch and stretch[0] <= own[0] and own[1] <= stretch[1])
    return next(inside, stretch)


def _written(targets: Sequence[str], text: str) -> set[Range]:
    """The first word may have a capital."""
    found = {stretch for target in targets for stretch in occurrences(target, text)}
    with_capital = (stretch for target in targets for stretch in occurrences(capitalised(target), text))
    return found | {stretch for stretch in with_capital if not _WORD.search(text, 0, stretch[0])}


def _form(
    candidate: Candidate, stretch: Range | None, term: Term, alone: Sequence[SearchResult], search: TextSearch
) -> str | None:
    """Gives what is to take the place of the model's own words, or None if they stay."""
    target, meanings = term.targets[0], [result.text.rstrip(".").lower() for result in alone]
    if stretch is None:
        return target if term.is_exact else None
    chosen = candidate.text[slice(*stretch)]
    if chosen.lower() == meanings[0]:
        return target
    forms = (_inflected(target, plain, chosen, candidate.language) for plain in (target, *meanings))
    inflected = next(filter(None, forms), None)
    if not term.is_exact:
        return inflected  # without one, it is another word that merely starts alike
    if inflected == chosen:
        return None
    is_common = len(search.encode_sources([term.source])[0]) == 2  # one token, and the end
    is_plain = len(candidate.prompt.sentence.unit.spans) <= _MOST_SPANS
    if is_common and is_plain and _has_other_sense(candidate, stretch, meanings[0], target, search):
        message = f"The term {term.text!r} seems to have another sense here, so it is left as {chosen!r}."
        candidate.notices.append(Notice("term-not-used", message))
        return None
    return target


def _shared_length(first: str, second: str) -> int:
    pairs = zip(first.lower(), second.lower(), strict=False)
    return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _inflected(target: str, plain: str, chosen: str, language: str | None) -> str | None:
    """If `chosen` is `plain` with another ending, gives `target` with that ending."""
    stem = _shared_length(plain, chosen)
    old, new = plain[stem:], chosen[stem:]
    if stem < SHORTEST_STEM or len(old) > 1 or len(new) > LONGEST_ENDING or not new.isalpha():
        return None
    if base_language(language) == "en" and new.endswith("s"):
        return next(regex.sub(end, plural, target, 1) for end, plural in _PLURALS.items() if regex.search(end, target))
    return target.removesuffix(old) + new if target.endswith(old) else target


def _has_other_sense(candidate: Candidate, stretch: Range, usual: str, target: str, search: TextSearch) -> bool:
    """Whether neither the word's usual translation nor the glossary's fits here."""
    before, chosen, after = candidate.text[: stretch[0]], candidate.text[slice(*stretch)], candidate.text[stretch[1] :]
    is_related = any(_shared_length(word, own) >= SHORTEST_STEM for word in chosen.split() for own in (usual, target))
    if is_related or " " in usual or not _WORD.search(before + after):
        return False
    texts = [before + (word if before else capitalised(word)) + after for word in (chosen, usual, target)]
    results = [SearchResult("", candidate.result.source_ids, tokens) for tokens in search.encode_targets(texts)]
    if max(len(result.tokens) for result in results) > search.ceiling:
        return False
    as_it_is, with_usual, with_target = (sum(log_probs) for log_probs, _ in search.examine(results))
    return max(with_target, with_usual) < as_it_is - _LEAST_MISFIT


def _replace(candidate: Candidate, stretch: Range, position: int, form: str) -> None:
    text, start = candidate.text, stretch[0]
    article = _A_OR_AN.match(text, 0, start) if base_language(candidate.language) == "en" else None
    if article and candidate.is_free(article.span()):
        fitting = article[0][0] + "n" * bool(_TAKES_AN.match(form))
        candidate.edits.append(Edit(position - 1, fitting, (article.start(), start - 1)))
    starts_sentence = not _WORD.search(text, 0, start) and not str(candidate.prompt.sentence.unit)[:1].islower()
    if starts_sentence and form.partition(" ")[0].islower():  # iPhone stays as it is
        form = capitalised(form, candidate.language)
    candidate.edits.append(Edit(position, form, stretch))
