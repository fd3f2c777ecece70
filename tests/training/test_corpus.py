import csv
import gzip
import io
import json

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import word_pairs, write_tsv
from vanilla_training.corpus.clean import Cleaner
from vanilla_training.settings.presets import NO_CLEANING
from vanilla_training.settings.recipes import DataSettings

from vanilla_transformer.corpora.sources import open_corpus
from vanilla_transformer.errors import UserError
from vanilla_transformer.io.pairs import Pair, Report, Selection

PAIRS = [("Hello, world.", "Hallo, Welt."), ('He said "no".', "Er sagte „nein“."), ("007", "NA"), ("1.50", "null")]
LANGUAGES = ["--source-lang", "en", "--target-lang", "de"]


def read(path, languages=("en", "de"), report=None, columns=(), role="train"):
    return list(open_corpus(str(path), Selection(*languages, columns), role).pairs(report or Report()))


def written(path, text):
    data = text if isinstance(text, bytes) else text.encode()
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def tmx(*units):
    variants = ("".join(f'<tuv xml:lang="{k}"><seg>{v}</seg></tuv>' for k, v in unit.items()) for unit in units)
    return '<tmx version="1.4"><header/><body>' + "".join(f"<tu>{v}</tu>\n" for v in variants) + "</body></tmx>"


RECORDS = [{"de": de, "id": str(number), "en": en} for number, (en, de) in enumerate(PAIRS)]
FORMS = {
    "plain.tsv": "".join(f"{en}\t{de}\n" for en, de in PAIRS),
    "quoted.tsv": table([("en", "de"), *PAIRS], delimiter="\t"),
    "spaced.csv": 'en, de\n"Hello, world.", "Hallo, Welt."\n"He said ""no"".", Er sagte „nein“.\n007, NA\n1.50, null',
    "headerless.csv": table(PAIRS),
    "excel.CSV": "\ufeff" + table([("English", "German"), *PAIRS, ("", "")], delimiter=";"),
    "hinted.csv": "sep=;\n" + table([("EN", "DE"), *PAIRS], delimiter=";"),
    "titled.csv": "My phrases\n\n" + table([("id", " de-AT", "en_GB "), *((1, de, en) for en, de in PAIRS)]),
    "sides.csv.gz": table([("target", "source"), *((de, en) for en, de in PAIRS)]),
    "flat.jsonl": "".join(json.dumps(record) + "\r\n\r\n" for record in RECORDS),
    "nested.jsonl.gz": "\n".join(json.dumps({"translation": record}) for record in RECORDS),
    "list.json": json.dumps(RECORDS, indent=2),
    "wrapped.json": json.dumps({"data": [{"translation": record} for record in RECORDS]}),
    "memory.tmx.gz": tmx(*({"de": de, "en": en} for en, de in PAIRS)),
    "utf16.tmx": ('<?xml version="1.0" encoding="UTF-16"?>' + tmx(*({"en": en, "de": de} for en, de in PAIRS))).encode(
        "utf-16"
    ),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_pairs(tmp_path, name):
    assert read(written(tmp_path / name, FORMS[name])) == PAIRS


@pytest.mark.parametrize("nested", [False, True])
def test_parquet(tmp_path, nested):
    rows = [{"translation": record} for record in RECORDS] if nested else RECORDS
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "c.parquet")
    assert read(tmp_path / "c.parquet") == PAIRS


def test_a_dataset_repository_is_read_by_language_pair_and_split(tmp_path):
    configs = "".join(
        f"- config_name: {name}\n  data_files:\n"
        + "".join(f"  - split: {split}\n    path: {name}/{split}.parquet\n" for split in ("train", "validation"))
        for name in ("cs-en", "de-en")
    )
    written(tmp_path / "README.md", f"---\nconfigs:\n{configs}---\n")
    for name, records in (("cs-en", [{"cs": "Ano", "en": "Yes"}] * 4), ("de-en", RECORDS)):
        (tmp_path / name).mkdir()
        for split, rows in (("train", records[:3]), ("validation", records[3:])):
            rows = pyarrow.Table.from_pylist([{"translation": row} for row in rows])
            pyarrow.parquet.write_table(rows, tmp_path / name / f"{split}.parquet")
    assert read(tmp_path) == PAIRS[:3]
    assert read(tmp_path, role="valid") == read(f"{tmp_path}:de-en:validation") == PAIRS[3:]
    with pytest.raises(UserError, match="has no test split"):
        read(tmp_path, role="test")


_CELL = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\0"), min_size=1).filter(str.strip)


@given(pairs=st.lists(st.tuples(_CELL, _CELL), min_size=1, max_size=5), separator=st.sampled_from(",;"))
def test_any_text_survives_csv_and_json(tmp_path_factory, pairs, separator):
    folder = tmp_path_factory.mktemp("cells")
    assert read(written(folder / "c.csv", table([("en", "de"), *pairs], delimiter=separator))) == pairs
    lines = [json.dumps({"en": en, "de": de}, ensure_ascii=False) for en, de in pairs]
    assert read(written(folder / "c.jsonl", "\n".join(lines))) == pairs


@pytest.mark.parametrize(("ending", "suffix"), [("\n", ""), ("\r\n", ""), ("\n", ".gz")])
def test_only_a_line_feed_ends_a_line(tmp_path, ending, suffix):
    sources, targets = ["one", "t\rwo", "th\u2028ree", "four"], ["ei\x85ns", "zwei", "drei", "vier"]
    written(tmp_path / f"c.en{suffix}", ending.join(sources) + ending)
    written(tmp_path / f"c.de{suffix}", ending.join(targets))
    assert read(tmp_path / "c") == list(zip(sources, targets, strict=True))


def test_quotes_in_a_tsv_are_text_and_a_row_without_a_tab_is_named(tmp_path):
    text = '"Wait for me\t"Warte auf mich\nplease," he said.\tbitte", sagte er.\nYes.\tJa.\n'
    assert read(written(tmp_path / "c.tsv", text)) == [tuple(line.split("\t")) for line in text.splitlines()]
    with pytest.raises(UserError, match=r"c\.tsv:4: found 1 column"):
        read(written(tmp_path / "c.tsv", text + "No tab here\n"))


def test_a_line_break_in_tmx_parts_its_words(tmp_path):
    content = tmx({"en": 'First line<ph type="lb">x</ph>second line', "de": "b"})
    assert read(written(tmp_path / "c.tmx", content)) == [("First line second line", "b")]


def test_tmx_pairs_by_language_drops_inline_codes_and_counts_incomplete_units(tmp_path):
    coded = 'A <bpt i="1">&lt;b&gt;</bpt><hi>red</hi><ept i="1">&lt;/b&gt;</ept> cat &amp; dog<ph>{0}</ph>'
    units = [
        {"DE-at": "Ja", "fr": "Oui", "en_GB": "Yes"},
        {"fr": "Non", "en_GB": "No"},
        {"DE-at": "Tiere", "en_GB": coded},
    ]
    report = Report()
    assert read(written(tmp_path / "c.tmx", tmx(*units)), report=report) == [
        ("Yes", "Ja"),
        ("A red cat & dog", "Tiere"),
    ]
    assert report.skipped == {"units that lack one of the languages": 1}


_ENTITIES = "".join(f'<!ENTITY e{n} "{f"&e{n - 1};" * 10}">' for n in range(1, 10))
REFUSED = {
    "long.tsv": (lambda: "a\t" + "b" * 2**21, "limit of 1 MiB"),
    "open.csv": (lambda: 'en,de\n"a,b\n' + "c,d\n" * 300_000, "open.csv:2: a quoted cell is not closed"),
    "deep.json": (lambda: "[" * 100_000, "nested deeper"),
    "deep.tmx": (lambda: tmx({"en": "<hi>" * 5000 + "</hi>" * 5000, "de": "b"}), "cannot read this as TMX"),
    "laughs.tmx": (lambda: f'<!DOCTYPE tmx [<!ENTITY e0 "ha">{_ENTITIES}]>' + tmx({"en": "&e9;", "de": "b"}), "entity"),
    "file.tmx": (lambda: '<!DOCTYPE tmx [<!ENTITY e SYSTEM "other.txt">]>' + tmx({"en": "&e;", "de": "b"}), "entity"),
    "french.tmx": (lambda: tmx({"en": "a", "fr": "b"}), "its languages are en, fr"),
    "french.csv": (lambda: "en,fr\na,b\n", "no column for 'de'"),
    "twice.csv": (lambda: "en,de-AT,de-CH\na,b,c\n", "both 'de-AT' and 'de-CH'"),
    "wide.csv": (lambda: "en,de\nHello, you,Hallo\n", "wide.csv:2: found 3 columns"),
    "utf16.tsv": (lambda: "a\tb\n".encode("utf-16"), "UTF-8"),
    "broken.jsonl": (lambda: '{"en": "a", "de": "b"}\n{"en": \n', "broken.jsonl:2"),
    "header.tsv": (lambda: "en\tde\n", "is empty"),
    "text.parquet": (lambda: "en,de", "as Parquet"),
    "book.xlsx": (lambda: "PK", "a corpus file ends in"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_that_cannot_be_read_gets_its_cause(tmp_path, name):
    with pytest.raises(UserError, match=REFUSED[name][1]):
        read(written(tmp_path / name, REFUSED[name][0]()))


@pytest.mark.parametrize("labels", [("de-DE", "fr-FR"), ("de_de", "fra_FR"), ("German (Germany)", "fr-Latn-FR")])
@pytest.mark.parametrize("languages", [("fr", "de"), ("fr-FR", "de-DE"), ("fra", "deu")])
def test_a_language_matches_the_region_of_the_same_letters(tmp_path, labels, languages):
    row = dict(zip(labels, ("Ja", "Oui"), strict=True))
    for label, text in row.items():
        written(tmp_path / f"c.{label}", text)
    files = {"c.csv": table([row, row.values()]), "c.tmx": tmx(row), "c.jsonl": json.dumps(row)}
    for path in (tmp_path / "c", *(written(tmp_path / name, text) for name, text in files.items())):
        assert read(path, languages) == [("Oui", "Ja")]


def test_a_requested_region_matches_only_itself_or_no_region(tmp_path):
    assert read(written(tmp_path / "c.csv", "pt-BR,pt,es\na,b,c\n"), ("pt-PT", "es-ES")) == [("b", "c")]
    for header in ("pt-BR,es", "es-MX,pt-BR"):
        with pytest.raises(UserError, match="no column for 'pt-PT'"):
            read(written(tmp_path / "c.csv", f"{header}\na,b\n"), ("pt-PT", "es-ES"))


@pytest.mark.parametrize(
    ("header", "languages"),
    [
        ("id,deDE,enUS", ("en", "de")),
        ("No.,nb-NO,en", ("en", "no")),
        ("zh-TW,zh-CN,eng_Latn", ("en-US", "zh-Hans")),
        ("gaa,ga,en", ("en", "gle")),
    ],
)
def test_other_ways_to_write_a_tag(tmp_path, header, languages):
    assert read(written(tmp_path / "c.csv", f"{header}\n1,b,c\n"), languages) == [("c", "b")]


def test_columns_can_be_chosen_by_name_or_number(tmp_path):
    path = written(tmp_path / "c.csv", "id,left,right\n1,a,b\n")
    assert read(path, columns=("right", "Left")) == [("b", "a")]
    assert read(written(path, "1,a,b\n"), columns=("2", "3")) == [("a", "b")]


def test_cleaning_counts_each_reason_and_can_be_turned_off():
    good, held = Pair("A dog.", "Ein Hund."), Pair("Yes.", "Ja.")
    pairs = [good, good, held, Pair(" ", "x"), Pair("a " * 300, "b " * 300), Pair("Hi", "Wort " * 30)]
    report = Report()
    assert list(Cleaner(DataSettings(), [held]).clean(pairs, report)) == [good]
    reasons = ["a duplicate", "also in validation", "an empty side", "over-long", "a wild length ratio"]
    assert report.dropped == dict.fromkeys(reasons, 1)
    assert len(list(Cleaner(DataSettings(**NO_CLEANING), [held]).clean(pairs, Report()))) == 6


def test_the_command_summarises_and_notices_a_shift(tmp_path, command):
    pairs = word_pairs(400)
    summary = command("corpus", write_tsv(tmp_path / "c.tsv", pairs + pairs[:2]), *LANGUAGES).out
    assert "402 pairs read, 400 kept" in summary and "a duplicate: 2" in summary and "shifted" not in summary
    assert sum(target in summary for _, target in pairs) >= 5
    shifted = pairs[:200] + [(pairs[n][0], pairs[n + 1][1]) for n in range(200, 399)]
    assert "from about pair 201" in command("corpus", write_tsv(tmp_path / "c.tsv", shifted), *LANGUAGES).out


def test_jsonl_prints_every_pair_as_read(tmp_path, command):
    path = write_tsv(tmp_path / "c.tsv", [("a ", "ü"), ("a ", "ü")])
    lines = command("corpus", path, "--source-lang", "DE", "--target-lang", "en", "--jsonl").out.splitlines()
    assert list(map(json.loads, lines)) == [{"translation": {"DE": "ü", "en": "a "}}] * 2


def test_the_public_corpora_read_as_they_are(public_data):
    formats = public_data / "formats"
    records = [json.loads(line)["translation"] for line in (formats / "mafand.en-hau.dev.json").open(encoding="utf-8")]
    expected = [(record["en"], record["hau"]) for record in records]
    assert len(expected) == 1300
    for ending in ("json", "tsv"):
        assert read(formats / f"mafand.en-hau.dev.{ending}", ("en", "hau")) == expected
    assert len(read(formats / "tico19.en-fr.tmx", ("en", "fr"))) == 3071
    terms = [(row[4], row[3]) for row in csv.reader((formats / "tico19-terms.en-fr.csv").open(encoding="utf-8"))]
    assert read(formats / "tico19-terms.en-fr.csv", ("fr", "en")) == terms[1:]
    assert len(read(public_data / "multi30k" / "train")) == 29_000
    japanese = read(public_data / "en-ja" / "train", ("en", "ja"))
    assert len(japanese) == 50_000 and len(list(Cleaner(DataSettings()).clean(japanese, Report()))) > 49_900
