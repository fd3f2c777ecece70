"""Finds what is not language in a unit's text, by the table in `rules.py`, and makes spans of it."""

import functools
import html
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import regex

from .inline import MARK, Copied, Kind, Unit, partners
from .rules import A_NUMBER, HINT, RULES, TAG_NAME

ENTITY = regex.compile(r"&#?\w{2,30};")
# Marks that pair up to set a direction are markup, and are not among these.
INVISIBLE = regex.compile(r"(?![\u202a-\u202e\u2066-\u2069])\p{Default_Ignorable_Code_Point}")
_HINT, _ODD_SPACE, _TEXT = regex.compile(HINT), regex.compile(r"(?! )\p{Zs}"), regex.compile(f"[^{MARK}]+")
_COUNT = regex.compile(r"%.*[diufFeEgG]$|[%{$#:].*?(?:(?i:count|num|total|amount|size|percent|\bnb?\b)|:[\d.,]*[df]\})")
_ELEMENT = regex.compile(rf"(?i)(?!<(?:br|hr|img|input|link|meta)\b)<(?P<end>/)?(?P<name>{TAG_NAME})[^<>]*+(?<!/)>")
_STYLE_TAG = regex.compile(
    r"(?i)<(?:a|abbr|b|big|cite|del|em|font|i|img|input|ins|mark|q|s|small|span|strong|su[bp]|u)>"
)
_UNTRANSLATABLE = regex.compile(
    r"""(?i)\s(?:translate\s*=\s*["']?no\b|class\s*=\s*(?:["'][^"']*?\b)?notranslate(?![\w-]))"""
)
_SPACING = r"(?:[\p{Zs}\p{Cf}]|&#?\w{2,30};){0,9}"
_WORD_BEFORE = regex.compile(rf"(?<=(?:[\w,;:«%\p{{Sc}}{MARK}]|\b\p{{Lu}}\p{{Ll}}?\.){_SPACING})")  # or "M."
_WORD_AFTER = regex.compile(rf"{_SPACING}[\w?!:;»%\p{{Sc}}{MARK}]")
_STARS_BEFORE = regex.compile(r"(?r)(?<![*\w])\*{1,3}(?![*\s])")
_IN_TEXT = "in text: "  # starts a label, so that a tag in the text never pairs with one of the format


class Found(NamedTuple):
    start: int
    end: int
    span: Copied


def recognise(unit: Unit) -> Unit:
    if not _HINT.search(unit.text):
        return unit
    found = _without_untranslatables(unit.text, _matches(unit.text))
    return unit.with_copied(_with_lone_halves_settled(unit.text, found))


def spelt_out(entity: regex.Match) -> str:
    """An HTML entity that is part of a word (&eacute;) or parts two (&nbsp;) as its character; any other as it is."""
    character, text = html.unescape(entity[0]), entity.string
    if character.isspace() and _WORD_BEFORE.match(text, entity.start()) and _WORD_AFTER.match(text, entity.end()):
        return " "
    return character if character.isalnum() or character in "'’" or INVISIBLE.fullmatch(character) else entity[0]


def end_of(text: str, start: int) -> int:
    """Where the character at `start` ends, which may be written as an entity."""
    entity = ENTITY.match(text, start)
    return entity.end() if entity else start + 1


@functools.cache
def _all_rules() -> regex.Pattern:
    return regex.compile("|".join(f"(?P<rule{number}>{rule.pattern})" for number, rule in enumerate(RULES)))


def _matches(text: str) -> Iterator[Found]:
    text = _ODD_SPACE.sub(" ", text)
    for stretch in _TEXT.finditer(text):  # no match holds a span of the format
        for match in _all_rules().finditer(text, *stretch.span()):
            rule = next(rule for number, rule in enumerate(RULES) if match[f"rule{number}"] is not None)
            if rule.name == "entity" and spelt_out(match) != match[0]:
                continue
            sample = A_NUMBER if _COUNT.match(match[0]) else rule.sample
            label = _IN_TEXT + match["label"].lower() if match["label"] else rule.name
            if rule.name == "end of emphasis" and match[0] == "***":  # it may close two, as in **a *b***
                yield from _three_stars(text, match)
            else:
                yield Found(match.start(), match.end(), Copied(rule.kind, label=label, sample=sample))


def _three_stars(text: str, match: regex.Match) -> Iterator[Found]:
    """As many of them as the nearest opening has close that one, and the others close the one around it."""
    opening = _STARS_BEFORE.search(text, max(0, match.start() - 500), match.start())
    cut = match.start() + len(opening[0] if opening else match[0])
    for start, end in ((match.start(), cut), (cut, match.end())):
        if start < end:
            yield Found(start, end, Copied(Kind.CLOSE, label=_IN_TEXT + text[start:end]))


def _without_untranslatables(text: str, found: Iterator[Found]) -> list[Found]:
    """An element that says so is one span with all that it holds. If it is never closed, so is the rest."""
    kept, name, depth = list[Found](), "", 0
    for start, end, span in found:
        tag = _ELEMENT.fullmatch(text, start, end)
        if depth:
            if tag and tag["name"].lower() == name:
                depth += -1 if tag["end"] else 1
            if not depth:
                kept[-1] = kept[-1]._replace(end=end)
        elif tag and not tag["end"] and _UNTRANSLATABLE.search(tag[0]):
            is_inline = span.kind is not Kind.BOUNDARY and MARK not in text
            kept.append(Found(start, len(text), Copied(Kind.OPAQUE if is_inline else Kind.BOUNDARY)))
            name, depth = tag["name"].lower(), 1
        else:
            kept.append(Found(start, end, span))
    return kept


def _with_lone_halves_settled(text: str, found: list[Found]) -> Iterator[Found]:
    """A tag without a partner encloses nothing, and one such as <user> is a placeholder."""
    pairs = partners([span for *_, span in found])
    paired = {*pairs, *pairs.values()}
    closed = {span.label for *_, span in found if span.kind is Kind.CLOSE}
    for index, (start, end, span) in enumerate(found):
        if span.kind in (Kind.OPEN, Kind.CLOSE) and index not in paired:
            is_name = regex.fullmatch(f"<{TAG_NAME}>", text[start:end]) and not _STYLE_TAG.match(text, start)
            span = replace(span, kind=Kind.OPAQUE if is_name and span.label not in closed else Kind.STANDALONE)
        yield Found(start, end, span)
