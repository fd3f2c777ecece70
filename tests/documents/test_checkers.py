"""Outputs pass their format's own checker, which shares no code with our readers, whatever the model writes."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import cmarkgfm
import polib
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyicumessageformat import Parser
from sample_documents import convert, po

from vanilla_transformer.documents.opening import open_document
from vanilla_transformer.text.inline import Unit
from vanilla_transformer.text.results import Outcome, Rendering

COMMONMARK_EXAMPLES = Path("/usr/share/gocode/src/github.com/yuin/goldmark/_test/spec.json")  # from Debian's package
WORDS = st.sampled_from(["le", "chat", "l'eau", "noir,", "3", "très", "Il pleut."])
FIELDS = {
    "c-format": ["%s", "%d", "% d", "%5.2f", "%lu", "%%", "%*d"],
    "python-format": ["%s", "%d", "%%"],
    "php-format": ["%s", "%d"],
    "java-format": ["{0}", "{1,number}", "{2,choice,0#a|1#{2}}", "''"],
    "python-brace-format": ["{name}", "{0}"],
}


def by_model(translator, content, format, languages=("fr", "en")):
    document = open_document("sample", content.encode(), format, languages)
    return document.written(translator.translate_units(document.units)).decode()


def reversed_and_spoilt(content, format, languages=("fr", "en")):
    """As by a model that turns every sentence round, and writes the signs that formats give a meaning to."""
    document = open_document("sample", content.encode(), format, languages)
    units = (
        Unit.of([own + " 5 % isn't" if isinstance(own, str) else own for own in unit][::-1]) for unit in document.units
    )
    return document.written([Outcome([Rendering(unit)], []) for unit in units]).decode(), document.warnings


@st.composite
def catalogues(draw):
    entries = []
    for number, flag in enumerate(draw(st.lists(st.sampled_from(list(FIELDS)), min_size=1, max_size=8))):
        words = WORDS.filter(lambda word: "'" not in word) if flag == "java-format" else WORDS
        text = " ".join(draw(st.lists(words | st.sampled_from(FIELDS[flag]), min_size=1, max_size=6)))
        plural = {"msgid_plural": f"les {text}", "msgstr_plural": {0: "", 1: ""}} if draw(st.booleans()) else {}
        entries.append(str(polib.POEntry(msgid=f"un {text}", msgctxt=str(number), flags=[flag], **plural)))
    return po(*entries)


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="msgfmt is not on the PATH")
@settings(max_examples=25)
@given(catalogues(), st.sampled_from(["en", "ru", "ja"]))
def test_msgfmt_accepts_a_catalogue(french, source, language):
    for written in (
        by_model(french, source, "po", ("fr", language)),
        reversed_and_spoilt(source, "po", ("fr", language))[0],
    ):
        checked = subprocess.run(
            ["msgfmt", "-c", "--use-fuzzy", "-o", "-", "-"], input=written.encode(), capture_output=True
        )
        assert checked.returncode == 0, checked.stderr.decode() + written


@pytest.mark.parametrize(
    ("flag", "source", "expected"),
    [
        ("c-format", "%d de %s", "%2$s de  5 %% isn't%1$d"),
        ("java-format", "l''eau de {0}", "{0}l''eau de  5 % isn''t"),
        ("python-format", "%d de %s", ""),
    ],
)
def test_fields_that_change_places_are_numbered_if_the_language_allows_it(flag, source, expected):
    written, warnings = reversed_and_spoilt(po(f'#, {flag}\nmsgid "{source}"\nmsgstr ""'), "po")
    assert polib.pofile(written)[0].msgstr == expected and ["[fixed-order]" in own for own in warnings] == [True] * (
        not expected
    )


def choices(messages):
    plural = st.tuples(messages, messages).map(lambda own: "{{n, plural, one {{# {}}} other {{# {}}}}}".format(*own))
    select = st.tuples(messages, messages).map(lambda own: "{{g, select, f {{{}}} other {{{}}}}}".format(*own))
    return st.lists(messages | plural | select, min_size=1, max_size=3).map(" ".join)


def arguments(tree):
    """Each argument with its type, and the keys of each plural."""
    for node in filter(lambda node: isinstance(node, dict), tree):
        yield node["name"], node.get("type"), frozenset(node.get("options", ()))
        for branch in node.get("options", {}).values():
            yield from arguments(branch)


@given(st.recursive(WORDS | st.sampled_from(["{nom}", "{x, number}"]), choices, max_leaves=6))
def test_an_icu_parser_finds_the_same_arguments_and_the_target_s_plural_forms(french, message):
    source, languages = json.dumps(f"{message} {{g, select, other {{le chat}}}}"), ("fr", "ru")
    before = set(arguments(Parser().parse(json.loads(source))))
    expected = {(name, kind, keys | {"few", "many"} if kind == "plural" else keys) for name, kind, keys in before}
    for written in (by_model(french, source, "json", languages), reversed_and_spoilt(source, "json", languages)[0]):
        assert set(arguments(Parser().parse(json.loads(written)))) == expected


def structure(markdown):
    """Its tags with their targets, and its code."""
    page = cmarkgfm.markdown_to_html(markdown, cmarkgfm.Options.CMARK_OPT_UNSAFE)
    return re.findall(r"(?s)<code.*?</code>|</?\w+|(?:href|src)=\"[^\"]*", page)


def longer(text):
    return re.sub(r"[a-z]{3,}", lambda word: f"{word[0]}é mot", text)


INLINE = st.lists(
    WORDS | st.sampled_from(["*un*", "**le [chat](/a)**", "`a b`", "![un](b.png)", "<b>un</b>"]), min_size=1, max_size=5
)
BLOCKS = st.tuples(st.sampled_from(["{}", "# {}", "- {}\n- un", "> {}\n> deux", "1. {}", "    {}", "{}\n==="]), INLINE)


@given(st.lists(BLOCKS.map(lambda block: block[0].format(" ".join(block[1]))), max_size=5).map("\n\n".join))
def test_markdown_keeps_its_structure(french, source):
    assert sorted(structure(by_model(french, source, "markdown"))) == sorted(structure(source))
    assert structure(convert(source, "markdown", longer)) == structure(source)


@pytest.mark.skipif(not COMMONMARK_EXAMPLES.exists(), reason="golang-github-yuin-goldmark-dev is not installed")
def test_the_examples_of_commonmark_keep_their_structure():
    examples = {own["example"]: own["markdown"] for own in json.loads(COMMONMARK_EXAMPLES.read_bytes())}
    changed = [
        n for n, source in examples.items() if structure(convert(source, "markdown", longer)) != structure(source)
    ]
    assert len(examples) > 600 and changed == []
