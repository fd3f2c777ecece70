"""The finished translations of PO and XLIFF files, as pairs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..documents.files import bytes_of
from ..io.languages import closeness
from ..io.lines import decode
from ..io.pairs import WITH_PLACEHOLDERS, MissingLanguage, Pair, Report, Selection

_UNFINISHED = "units that are untranslated or await review"


def _step(stated: Sequence[str | None], selection: Selection, path: Path) -> int:
    """1 if the file's source is the one asked for, and -1 if its target is."""
    for step in (1, -1):
        if all(
            not own or closeness(own, asked) for own, asked in zip(stated, selection.languages[::step], strict=True)
        ):
            return step
    found, wanted = " and ".join(filter(None, stated)), " and ".join(selection.languages)
    raise MissingLanguage(f"{path}: the file says that it has {found}, not {wanted}.")


def read_po(path: Path, selection: Selection, report: Report) -> Iterator[Pair]:
    from ..documents.po import read_catalogue

    catalogue = read_catalogue(decode(bytes_of(path), path), path)
    step = _step([None, language := catalogue.metadata.get("Language")], selection, path)
    if not language:
        report.note(f"{path}: the header names no Language, so msgid is read as {selection.source_lang}")
    for entry in catalogue:
        if not entry.translated():
            report.skipped[_UNFINISHED] += 1
            continue
        forms = [text for _, text in sorted(entry.msgstr_plural.items())] or [entry.msgstr]
        sides = [(entry.msgid, forms[0])] * bool(forms[1:] or not entry.msgid_plural)
        sides += [(entry.msgid_plural, text) for text in forms[1:] or forms if entry.msgid_plural]
        yield from (Pair(*own[::step]) for own in sides)


def read_xliff(path: Path, selection: Selection, report: Report) -> Iterator[Pair]:
    from ..documents.xliff import units_of
    from ..documents.xml import read_xml

    for unit in units_of(read_xml(bytes_of(path), path), path):
        step = _step(unit.languages, selection, path)
        if not unit.is_translated or unit.needs_review:
            report.skipped[_UNFINISHED] += 1
        elif selection.skips_placeholders and next(unit.element.iter("{*}x", "{*}ph"), None) is not None:
            report.skipped[WITH_PLACEHOLDERS] += 1
        else:
            yield Pair(*map(unit.text, ("source", "target")[::step]))
