"""The steps of a normaliser, and how they are fitted to a corpus.

Hugging Face's tokenizers normalise both languages alike. So where a mark has several forms, all become the one that
the targets use most: that leaves targets as they are, and the model learns the sources in whatever form they get.

The patterns mean the same to the `regex` module, to the tokenizers library and to JavaScript. Each starts with the
character that it looks for, and only then looks behind it, since that is the faster way to search.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import regex
from tokenizers import Regex, normalizers
from tokenizers.normalizers import Normalizer


class Role(NamedTuple):
    """One use of a mark. `pattern` finds it in any of its forms, and `plain` is the form on a typewriter."""

    pattern: str
    plain: str


DOUBLE_QUOTES = '"“”„‟«»'
_OPENERS = r"\s(\[:：'’"  # a quotation can start after these
_AT_START, _NOT_AT_START = rf"(?<![^{_OPENERS}].)", rf"(?<=[^{_OPENERS}].)"
_ENDERS = r"\s\p{Terminal_Punctuation})\]"

SPACE_BEFORE_MARK = Role(r"\s(?=[?!:;])", " ")
SPACE_IN_NUMBER = Role(r"\s(?<=\d.)(?=\d{3}|[%\p{Sc}])", " ")
APOSTROPHE = Role("['’ʼ]", "'")
OPENING_SINGLE_QUOTE = Role(rf"['‘’‚]{_AT_START}(?=\p{{L}})", "'")
OPENING_QUOTE = Role(rf"«{_AT_START}\s|[{DOUBLE_QUOTES}]{_AT_START}(?=[^{_ENDERS}])", '"')
CLOSING_QUOTE = Role(rf"(?:\s»|[{DOUBLE_QUOTES}]{_NOT_AT_START})(?![^{_ENDERS}])", '"')
DASH = Role(r"[-–—―](?<=[^\d\s]\s.)(?=\s)", "-")
ELLIPSIS = Role(r"…|\.\.\.", "...")
ROLES = (
    SPACE_BEFORE_MARK,
    SPACE_IN_NUMBER,
    APOSTROPHE,
    OPENING_SINGLE_QUOTE,
    OPENING_QUOTE,
    CLOSING_QUOTE,
    DASH,
    ELLIPSIS,
)

# Each of these can mean something else, and so stays in a language that uses it.
_LOOKALIKES = {"'": "‘‛´", "-": "‐‑‒–—―−"}
_INVISIBLE = r"\p{Default_Ignorable_Code_Point}"
# The vowel points of Hebrew, Arabic and Syriac, which most text leaves out, and the stroke that stretches a word.
_OPTIONAL_MARKS = "".join(c for c in map(chr, range(0x590, 0x900)) if 10 <= unicodedata.combining(c) <= 36) + "\u0640"
# Scripts without case, such as Persian and Khmer, join and part their words with invisible marks. So do emoji.
_CASELESS = r"[\p{Lo}\p{M}\p{So}\u0640]"
_NEEDED_MARK = regex.compile(rf"(?![\p{{Bidi_Control}}\xad\ufeff])[{_INVISIBLE}{_OPTIONAL_MARKS}](?<={_CASELESS}.)")
_SAMPLE = 50_000  # sentences, in which to count the forms of each role


def removal(kept: Iterable[str]) -> Normalizer:
    """The first step. It takes out invisible and optional marks, but leaves those `kept` where a script needs them."""
    kept = "".join(sorted(kept))
    # A Persian ending is also joined to a word in Latin letters, or to a number.
    exception = rf"(?<!{_CASELESS}[{kept}])(?!(?<=[\p{{L}}\p{{N}}][{kept}])\p{{Lo}})" if kept else ""
    return normalizers.Replace(Regex(f"[{_INVISIBLE}{_OPTIONAL_MARKS}]{exception}"), "")


def needed_marks(characters: Iterable[str]) -> set[str]:
    """Those of the characters that `removal` can be told to keep."""
    return {character for character in characters if _NEEDED_MARK.search(f"ب{character}")}


def _normal_form(text: str, characters: Collection[str]) -> list[Normalizer]:
    """The form that most of `text` is in. Bengali's য় and a few other letters belong to neither, and are put back."""
    counts = Counter(text)
    composed = sum(count for c, count in counts.items() if unicodedata.normalize("NFD", c) != c)
    decomposed = len(text) - len(unicodedata.normalize("NFC", text))
    is_nfd = decomposed > composed
    steps: list[Normalizer] = [normalizers.NFD() if is_nfd else normalizers.NFC()]
    for character in sorted(characters):
        normal = unicodedata.normalize("NFC", character)
        if normal != character and not character.isspace() and counts[character] > text.count(normal):
            steps.append(normalizers.Replace(normal, character))
    return steps


def _unless_known(forms: str, usual: str, known: Collection[str]) -> list[Normalizer]:
    unknown = "".join(form for form in forms if form not in known and form != usual)
    return [normalizers.Replace(Regex(f"[{unknown}]"), usual)] if unknown else []


def rules(text: str, known: Sequence[str], marks: Iterable[str], forms: Mapping[Role, str]) -> list[Normalizer]:
    """Gives the steps of a normaliser.

    Args:
        text: A sample that shows the normal form.
        known: The characters that the model learns, commonest first.
        marks: The invisible and optional marks that its language needs.
        forms: What each role becomes. A role that is left out stays as it is typed.
    """
    steps = [removal(marks), *_normal_form(text, known)]
    steps += [normalizers.Replace(Regex(r"\s{2,}|[^\S ]"), " "), normalizers.Strip()]
    for plain, lookalikes in _LOOKALIKES.items():
        steps += _unless_known(lookalikes, plain, known)
    steps += [normalizers.Replace(Regex(role.pattern), forms[role]) for role in ROLES if forms.get(role, " ") != " "]
    # Between two letters or two spaces, a quotation mark has no clear role.
    usual_quote = next((character for character in known if character in DOUBLE_QUOTES), '"')
    return steps + _unless_known(DOUBLE_QUOTES, usual_quote, known)


def _regular(counts: Counter[str], sentences: int) -> list[str]:
    """What comes at least 100 times, or once in 2,000 sentences. The commonest is first."""
    regular = (key for key, count in counts.items() if count >= min(100, sentences / 2000))
    return sorted(regular, key=lambda key: (-counts[key], key))


def marks_in(texts: Sequence[str]) -> list[str]:
    """The invisible and optional marks that these sentences need."""
    return _regular(Counter(_NEEDED_MARK.findall("\n".join(texts[: 2 * _SAMPLE]))), min(len(texts), 2 * _SAMPLE) // 2)


def fitted_rules(sources: Sequence[str], targets: Sequence[str]) -> list[Normalizer]:
    """For a new model of these pairs, which are in random order."""
    sources, targets = sources[:_SAMPLE], targets[:_SAMPLE]
    sides = " \n".join(targets), " \n".join(sources)
    forms: dict[Role, str] = {}
    for role in ROLES:
        counts = Counter(regex.findall(role.pattern, sides[0]) or regex.findall(role.pattern, sides[1]))
        plain = forms[APOSTROPHE] if role is OPENING_SINGLE_QUOTE else role.plain
        forms[role] = next((form for form, _ in counts.most_common() if "\n" not in form and form != "\t"), plain)
    text = "".join(sides)
    return rules(text, _regular(Counter(text), len(sources)), marks_in([*sources, *targets]), forms)
