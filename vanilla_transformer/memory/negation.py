"""Finds negations by their words. A model often overlooks one, since it is only a short word."""

import functools
from collections.abc import Sequence

import regex

from ..io.languages import base_language
from .words import words_of

_ASIDE = 3  # words; so short a difference lies within a stretch that the two sentences share
# Patterns for what `words_of` gives, joined by spaces. So "n't" is "t", and each letter of Thai is a word.
_NEGATIONS = {
    "af": "nie|nooit|geen|niks|niemand|sonder",
    "ar": "[وف]?(لا|لم|لن|ما|ليس\\w*|غير|عدم|ب?دون|ألا|بلا)",
    "bg": "не|няма\\w*|никога|нищо|нико[йя]|без",
    "ca": "no|mai|cap|res|ningú|ni|sense|tampoc",
    "cs sk": "ne\\w*|nie|ni(c|č|kdy|kdo|kto)|žádn\\w+|žiadn\\w+|bez|ani",
    "da no nb nn": "ikke|ikkje|aldrig?|ing[ae]n|intet|ingenting|u[dt][ae]n|h?verken",
    "de": "nichts?|kein\\w*|nie|niemals|niemand\\w*|nirgend\\w+|ohne|weder",
    "el": "δεν?|μην?|όχι|ποτέ|χωρίς|ούτε|καν[εέ]\\w+|καμία",
    "en": "not?|t|cannot|never|none|nothing|nobody|nowhere|neither|nor|without",
    "es gl": "non?|nunca|jamás|nada|nadie|ning[uú]n\\w*|nin?|s[ie]n|tampoco",
    "et": "ei|mitte|pole\\w*|ära|ärge|ilma",
    "fa": "نه|نمی.*?|نیست\\w*|نبود\\w*|ندار\\w+|نباید|نکرد\\w*|نکن\\w*|نشد\\w*|هیچ|هرگز|بدون",
    "fi": "e[int]|emme|ette|eivät|eikä|älä|älkää|ilman",
    "fr": "ne?|pas|non|jamais|aucune?s?|rien|nulle?|ni|sans",
    "he": "[וש]?(לא|אין|אינ\\w+|אל|בלי|ללא)",
    "hi": "नहीं|न|ना|मत|बिना",
    "hr bs sr sl": "ne|ni|ni(je|su|sam|si|smo|ste|so|sem)|ne(ma|će)\\w*|nikada?|br?ez|не|ни(је|су|сам)|нема\\w*|без",
    "hu": "nem?|sem|nincs\\w*|soha|semmi\\w*|nélkül",
    "id ms": "tidak|tak|bukan|belum|jangan|tanpa|tiada",
    "it": "non?|mai|nessun\\w*|niente|nulla|né|senza",
    "ja": "な (い|か っ|く)|ま せ ん|ず|[不無未非]",
    "ko": "안|못\\w*|\\w*(않|없|아니|아닙|아닌)\\w*",
    "lt lv": "ne\\w*|nėra|nav|niek\\w+|bez?",
    "nl": "niets?|geen|nooit|niemand|nergens|zonder|noch",
    "pl": "nie\\w*|nigdy|nic|nikt|żad\\w+|bez|ani",
    "pt": "não|nunca|jamais|nada|ninguém|nenhum\\w*|nem|sem",
    "ro": "nu?|nici\\w*|nimic|nimeni|fără",
    "ru uk be": "нет?|н[иі]|ня|нельзя|немає|н[иі](когда|коли|кто|хто|чего|чого)|без",
    "sv": "inte|ej|icke|aldrig|ing(en|et|a|enting)|utan|varken",
    "th": "ไ ม่|อ ย่ า|ห้ า ม",
    "tr": r"değil\w*|yok\w*|hiç\w*|asla|\w\w+m[ıiuü]yor\w*|\w\w+m[ae](z|d[ıi]|y[ae]|m[ıi]ş|m[ae]l|d[ae]n)\w*",
    "vi": "không|chưa|chẳng|đừng|chả",
    "zh": "[不没沒无無未非别別勿否]",
}


@functools.cache
def _pattern(language: str | None) -> regex.Pattern[str]:
    known = (words for codes, words in _NEGATIONS.items() if base_language(language or "") in codes.split())
    return regex.compile(rf"(?<!\S)(?:{next(known, '(?!)')})(?!\S)")


def _negated(words: Sequence[str], language: str | None) -> list[bool]:
    text, marks = " ".join(words), [False] * len(words)
    for found in _pattern(language).finditer(text):
        for place in range(text.count(" ", 0, found.start()), text.count(" ", 0, found.end()) + 1):
            marks[place] = True
    return marks


def has_negation(text: str, language: str | None) -> bool:
    return any(_negated(words_of(text), language))


def differ_in_negation(sentence: str, other: str, language: str | None, are_near: bool) -> bool:
    """Unless they `are_near`, only a negation among words that they share counts."""
    from rapidfuzz.distance import Indel

    sides = words_of(sentence), words_of(other)
    own, others = (_negated(words, language) for words in sides)
    if not (any(own) or any(others)):
        return False
    ends = 0, 0
    for start, other_start, size in Indel.editops(*sides).as_matching_blocks():
        gaps = own[ends[0] : start], others[ends[1] : other_start]
        if any(gaps[0]) != any(gaps[1]) and (are_near or max(map(len, gaps)) <= _ASIDE):
            return True
        ends = start + size, other_start + size
    return False
