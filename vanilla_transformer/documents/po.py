"""gettext's catalogues. Only the empty translations, their flags and the header are rewritten."""

import contextlib
import gettext
from collections.abc import Callable

import polib
import regex
from babel.messages.plurals import get_plural

from ..io.languages import locale_of
from ..text.notices import Notice
from .document import Document, Skeleton, Text, count_that, fault, written
from .format_strings import COUNT, read_format_string

_STRINGS = r'(?:[ \t\n]*+"(?:[^"\\\n]|\\.)*+")++'
_MESSAGE = regex.compile(
    rf"(?m)(?P<comments>^(?:#(?![~|]).*+\n)*+)(?P<key>(?:#\|.*+\n)*+(?P<context>[ \t]*+msgctxt{_STRINGS}\s*+)?"
    rf"[ \t]*+(?P<keyword>msgid)(?P<id>{_STRINGS})(?:\s*+msgid_plural{_STRINGS})?\s*?\n)"
    rf"(?:\s*+msgstr(?:\[\d\])?{_STRINGS})++|^(?:#.*+\n)++(*SKIP)(*FAIL)"
)
_KEYWORD = regex.compile(r"(?m)^[ \t]*+(msgid)\s")
_PLURAL_FORMS = regex.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_HEADER = {"MIME-Version": "1.0", "Content-Transfer-Encoding": "8bit"}


def read_catalogue(text: str, name: object) -> polib.POFile:
    text = regex.sub(r"(?m)^#(?=[^\s:,.|~#])", "# ", text)  # polib refuses a comment without its space
    try:
        return polib.pofile(text + "\n", encoding="utf-8")  # without the line end, it could be taken for a path
    except OSError as error:
        found = regex.search(r"\(line (\d+)\)(?:: (.*))?", str(error))
        raise fault(name, int(found[1]), f"cannot read this as PO ({found[2] or 'the line is out of place'})") from None


def _plural_rule(header: str) -> tuple[int, Callable[[int], int]] | None:
    with contextlib.suppress(ValueError, ZeroDivisionError, TypeError):
        count, expression = _PLURAL_FORMS.search(header)[1:3]
        forms = list(map(gettext.c2py(expression.strip()), range(200)))
        return int(count), forms.__getitem__
    return None


def _header(catalogue: polib.POFile, document: Document) -> dict[str, str]:
    """A plural rule that translations were written for is kept."""
    fields, language = dict(catalogue.metadata), catalogue.metadata.get("Language", "")
    is_theirs, is_begun = bool(language) and document.is_target(language), bool(catalogue.translated_entries())
    if not is_theirs and document.target_lang:
        fields["Language"] = document.target_lang.replace("-", "_")
        if language and is_begun:
            message = f"Its language is {language}, and the translations that it has are kept."
            document.warn(None, Notice("other-language", message))
    keeps_rule = (is_theirs or (is_begun and not language)) and _plural_rule(fields.get("Plural-Forms", ""))
    if not keeps_rule and ("Plural-Forms" in fields or any(entry.msgid_plural for entry in catalogue)):
        fields["Plural-Forms"] = get_plural(locale_of(fields.get("Language")) or "en").plural_forms
    if not fields.get("Content-Type", "").lower().endswith("utf-8"):
        fields |= {"Content-Type": "text/plain; charset=UTF-8", **_HEADER}
    return fields


def _value(**fields: object) -> str:
    written = str(polib.POEntry(msgid="", **fields))
    return written[written.index("msgstr") :].rstrip("\n")


def _lines_of_messages(text: str, document: Document) -> dict[int, int]:
    """By the place of each msgid. polib would pass over one that lacks its msgstr."""
    whole, lines, place, line = {match.start("keyword") for match in _MESSAGE.finditer(text)}, {}, 0, 1
    for keyword in _KEYWORD.finditer(text):
        line, place = line + text.count("\n", place, keyword.start(1)), keyword.start(1)
        if place not in whole:
            raise document.fault(line, "cannot read this as PO (the message lacks a whole msgstr)")
        lines[place] = line
    return lines


def read_po(text: str, document: Document) -> Skeleton:
    """polib reads the messages, and `_MESSAGE` finds the same ones in the text, whose layout polib would change."""
    catalogue, lines = read_catalogue(text, document.name), _lines_of_messages(text, document)
    entries, seen = (entry for entry in catalogue if entry.msgid and not entry.obsolete), set[object]()
    fields = _header(catalogue, document)
    header = _value(msgstr="".join(f"{name}: {value}\n" for name, value in fields.items()))
    is_header_due = fields != catalogue.metadata

    parts, position = list[Text](), 0
    for match in _MESSAGE.finditer(text):
        value: Text | None = None
        if match["id"].replace('""', "").strip():
            entry, line = next(entries), lines[match.start("keyword")]
            if (entry.msgctxt, entry.msgid) in seen:
                raise document.fault(line, "this message is in the file twice")
            seen.add((entry.msgctxt, entry.msgid))
            value = _translation(entry, fields, document, line)
            comments, count = regex.subn(r"(?m)^#,", "#," if entry.fuzzy else "#, fuzzy,", match["comments"], count=1)
            comments += "" if count else "#, fuzzy\n"
        elif is_header_due and not match["context"]:
            value, comments, is_header_due = header, regex.sub(r"(?m)^#, fuzzy\n", "", match["comments"]), False
        if value is not None:
            parts += [text[position : match.start()], comments, match["key"], value]
            position = match.end()
    return lambda: written(f'msgid ""\n{header}\n\n' if is_header_due else "", *parts, text[position:])


def _translation(entry: polib.POEntry, fields: dict[str, str], document: Document, line: int) -> Skeleton | None:
    """None for a message that has one."""
    if not entry.msgid_plural:
        if entry.msgstr:
            return None
        message = read_format_string(entry.msgid, entry.flags, "", document, line)
        return lambda: _value(msgstr=message())
    (count, form_of), given = _plural_rule(fields["Plural-Forms"]), entry.msgstr_plural  # type: ignore[misc]
    if any(text for form, text in given.items() if form >= count):
        raise document.fault(
            line, f"the message has {len(given)} plural forms, but {fields.get('Language')} has {count}"
        )
    if all(given.get(form) for form in range(count)):
        return None
    forms = [given.get(form) or _plural_form(entry, form, form_of, document, line) for form in range(count)]

    def write() -> str:
        texts = list(map(written, forms))
        texts = texts if all(texts) else [given.get(form, "") for form in range(count)]
        return _value(msgid_plural="-", msgstr_plural=dict(enumerate(texts)))

    return write


def _plural_form(
    entry: polib.POEntry, form: int, form_of: Callable[[int], int], document: Document, line: int
) -> Skeleton:
    """Russian's first form serves 21 too, so a singular without its number will not do."""
    is_only_one = all(form_of(number) != form for number in range(2, 200))
    is_singular = form_of(1) == form != form_of(2) and (is_only_one or COUNT.search(entry.msgid))
    number = count_that(lambda number: form_of(number) == form and (number == 1) == bool(is_singular))
    return read_format_string(entry.msgid if is_singular else entry.msgid_plural, entry.flags, number, document, line)
