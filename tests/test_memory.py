"""A translation memory gives its exact matches, and guides the model in all other sentences."""

import json
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import FRENCH_MODEL

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.io.pairs import Pair
from vanilla_transformer.memory.memory import Memory
from vanilla_transformer.memory.negation import differ_in_negation

MODEL = bundled_model_path()
PERMIT = Pair(
    "Le titulaire du permis conserve les dossiers pendant 5 ans.", "The licensee must retain the records for 5 years."
)
SIMILAR, GUIDED = (
    "Le titulaire du permis conserve les photos pendant 8 ans.",
    r"The licensee must retain (the )?\w+ for 8 years\.",
)


def saved(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def tmx(*pairs):
    units = (
        f'<tu><tuv lang="en-GB"><seg>{en}</seg></tuv><tuv lang="fr"><seg>{fr}</seg></tuv></tu>' for fr, en in pairs
    )
    return f"<tmx><body>{''.join(units)}</body></tmx>"


def remembering(*pairs, model=MODEL, **options):
    translator = Translator.from_pretrained(model, **options)
    for pair in pairs:
        translator.add_to_memory(*pair)
    return translator


def test_an_exact_match_answers_before_the_model(command, refusal, tmp_path):
    pairs = ("Il pleut.", "Old"), ("Il  pleut.", "It\npours &amp; pours."), ("Oui. Non.", "Perhaps.")
    memory = saved(tmp_path / "m.tmx", tmx(*pairs, ("Le chien dort<ph/>.", "Never.")))
    outcome = command(
        "translate", FRENCH_MODEL, "--memory", memory, stdin=b" Oui. Non.\nIl pleut. Le chien dort.\nMerci"
    )
    assert re.fullmatch(r" Perhaps\.\nIt pours & pours\. The dog.*\nThank.*\n", outcome.out)
    assert "2 exact, 0 near (60% or more), 0 partial, 1 without" in outcome.err
    translator = Translator.from_pretrained(FRENCH_MODEL, memory=memory)
    translator.translate_file(saved(tmp_path / "a.html", "<p><b>Il pleut.</b>"), tmp_path / "b.html")
    assert (tmp_path / "b.html").read_text() == "<p><b>It pours &amp; pours.</b>"
    saved(memory, memory.read_text().replace("en-GB", "de"))
    assert "no unit has both" in refusal("translate", FRENCH_MODEL, "--memory", memory)


@pytest.mark.parametrize(
    ("typed", "is_exact"),
    [
        ('L\'été - "déjà"... ?', True),
        ("L’e\u0301te\u0301 – «\xa0dé\xadjà\u202f»…?", True),
        ('l\'été - "déjà"... ?', False),
        ('L\'été - "déjà"... !', False),
    ],
)
def test_an_exact_match_may_differ_in_spelling_alone(typed, is_exact):
    assert bool(Memory(None, [Pair("L’été — « déjà »… ?", "Summer")]).exact(typed)) == is_exact


def test_any_corpus_serves_and_the_last_has_its_way(command, refusal, tmp_path):
    saved(tmp_path / "old.fr", "Oui.\nNon.\n"), saved(tmp_path / "old.en", "Aye.\nNay.\n")
    header = 'msgid ""\nmsgstr "Language: en\\n"\n\n'
    saved(tmp_path / "new.po", header + f'msgid "Non."\nmsgstr "Nope."\n\nmsgid "{PERMIT[0]}"\nmsgstr "{PERMIT[1]}"\n')
    flags = "--memory", tmp_path / "old", "--memory", tmp_path / "new.po"
    lines = command("translate", *flags, "--json", stdin=f"Oui.\nNon.\n{SIMILAR}".encode()).out.splitlines()
    first, second, third = map(json.loads, lines)
    assert first["matches"] == [{"source": "Oui.", "target": "Aye.", "similarity": 1, "exact": True}]
    assert second["translations"][0]["text"] == "Nope." and re.fullmatch(GUIDED, third["translations"][0]["text"])
    assert third["matches"] == [{**PERMIT._asdict(), "similarity": 0.8, "exact": False}]
    assert "is the memory too" in refusal("translate", *flags, "--output", tmp_path / "old.en", "--overwrite")
    saved(tmp_path / "test.tsv", "fr\ten\n" + "\t".join(PERMIT))
    scored = command("evaluate", "--test", tmp_path / "test.tsv", *flags)
    assert "BLEU 100.00" in scored.out and "1 exact" in scored.err


def test_an_index_is_cached_by_content(tmp_path, monkeypatch):
    Translator.from_pretrained(MODEL, memory=saved(tmp_path / "a.tmx", tmx(("Un.", "First."))))
    assert remembering(memory=saved(tmp_path / "a.tmx", tmx(("Un.", "Again.")))).translate("Un.") == "Again."
    monkeypatch.setattr("vanilla_transformer.memory.index.Index.of", None)
    assert remembering(memory=saved(tmp_path / "b.tmx", tmx(("Un.", "First.")))).translate("Un.") == "First."


@pytest.mark.parametrize(
    "options", [{}, {"beam_size": 1}, {"backend": "torch"}, {"precision": "int8"}, {"model": [MODEL] * 2}]
)
def test_an_added_pair_guides_the_next_sentence(options):
    translator = remembering(**options)
    assert "licensee" not in translator.translate(SIMILAR)
    translator.add_to_memory(*PERMIT)
    assert re.fullmatch(GUIDED, translator.translate(SIMILAR))


def test_added_pairs_replace_earlier_ones_and_survive_pickling(tmp_path):
    translator = remembering(memory=saved(tmp_path / "a.tmx", tmx(PERMIT)))
    translator.add_to_memory(PERMIT.source, PERMIT.target.replace("retain", "preserve"))
    assert "must preserve" in pickle.loads(pickle.dumps(translator)).translate(SIMILAR)
    with pytest.raises(ValueError, match="both sides"):
        translator.add_to_memory("Oui.", " ")


def test_a_memory_about_other_things_changes_nothing():
    (result,) = remembering(PERMIT).translate_with_details(["Je lis pendant les vacances."])
    assert not result.matches and result == remembering().translate_with_details(["Je lis pendant les vacances."])[0]


def test_tags_placeholders_and_terms_come_through():
    translator = remembering(PERMIT, glossary={"photos": "snapshots"})
    source = "Le titulaire du permis conserve les photos pendant <b>{count}</b> ans."
    assert re.fullmatch(
        r"The licensee must retain (the )?snapshots for <b>{count}</b> years\.", translator.translate(source)
    )


def test_the_pipeline_takes_a_memory(tmp_path):
    from transformers import pipeline

    translate = pipeline("translation", model=str(MODEL), memory=saved(tmp_path / "a.tmx", tmx(PERMIT)))
    assert re.fullmatch(GUIDED, translate(SIMILAR)[0]["translation_text"])
    assert "licensee" not in translate(SIMILAR, memory=[])[0]["translation_text"]


NEGATED = Pair(
    "Le ministre ne peut pas délivrer le permis au demandeur avant la fin de l’année.",
    "The Minister may not issue the permit to the applicant before the end of the year.",
)
AFFIRMED = Pair(NEGATED.source.replace("ne peut pas", "peut"), NEGATED.target.replace(" not", ""))
KEY = Pair("As-tu vraiment donné une clé de ton appartement à Tom ?", "Did you really give Tom a key to your flat?")
HOLIDAYS = Pair(
    "Les jours fériés et les samedis comptent dans le calcul de tout délai de moins de six jours.",
    "If a time limit is less than six days, holidays and Saturdays shall be included in the calculation of the limit.",
)
SHIPS = Pair(
    "Ces navires appartiennent au gouvernement du Canada.", "Those vessels belong to the Government of Canada."
)


@pytest.mark.parametrize(
    ("stored", "source", "wanted", "unwanted"),
    [
        (PERMIT, PERMIT.source.replace("5", "15"), r"\b15\b", r"\b5\b"),
        (Pair("Il le garde trois ans.", "He retains it for three years."), "Il le garde six ans.", "six", "three"),
        (SHIPS, SHIPS.source.replace("Canada", "Japon"), "Japan", "Canad"),
        (KEY, KEY.source.replace("Tom", "Paul"), "Paul", "Tom"),
        (Pair("Ouvrez le fichier %s.", "Open the <b>file</b> %s."), "Ouvrez le fichier.", "file", "[%<]"),
    ],
)
def test_a_near_match_lends_no_number_name_or_markup(stored, source, wanted, unwanted):
    (result,) = remembering(stored).translate_with_details([source])
    text = result.translations[0].text
    assert result.matches and re.search(wanted, text) and not re.search(unwanted, text)


@pytest.mark.parametrize("language", ["fr", None], ids=["by its words", "by the model alone"])
@pytest.mark.parametrize(("stored", "source"), [(NEGATED, AFFIRMED.source), (AFFIRMED, NEGATED.source)])
def test_a_near_match_neither_lends_nor_takes_a_negation(stored, source, language):
    translator = remembering(stored)
    translator.core().preparer.memory.source_lang = language
    (result,) = translator.translate_with_details([source])
    assert bool(re.search("not|n't", result.translations[0].text)) == (source == NEGATED.source)
    assert bool(result.matches) == (language is None)


def test_a_negation_that_the_model_overlooks_in_a_match_is_kept():
    source = HOLIDAYS.source.replace("comptent", "ne comptent pas")
    longer = Pair(*(f"{own} {other} {other}" for own, other in zip(HOLIDAYS, PERMIT, strict=True)))
    assert all(re.search("not|n't", remembering(stored).translate(source)) for stored in (HOLIDAYS, longer))


@pytest.mark.parametrize(
    ("language", "affirmed", "negated", "other"),
    [
        ("en-GB", "We can open it.", "We can’t open it.", "We can note it."),
        ("deu", "Er hat ein Haus.", "Er hat kein Haus.", "Er hat mein Haus."),
        ("pt", "Ele mora aqui.", "Ele não mora aqui.", "Ele mora no Porto."),
        ("ru", "Он живёт здесь.", "Он не живёт здесь.", "Она живёт здесь."),
        ("tr", "Ali bugün geliyor.", "Ali bugün gelmiyor.", "Ali yarın geliyor."),
        ("zh", "我喜欢猫。", "我不喜欢猫。", "我很喜欢猫。"),
        ("ja", "私は行きます。", "私は行きません。", "私は行きました。"),
        ("th", "ฉันชอบแมว", "ฉันไม่ชอบแมว", "ฉันชอบหมา"),
        ("ar", "أنا أحب القطط", "أنا لا أحب القطط", "أنا أحب الكلاب"),
        ("hi", "वह यहाँ रहता है।", "वह यहाँ नहीं रहता है।", "वह वहाँ रहता है।"),
        ("ko", "나는 학교에 간다.", "나는 학교에 가지 않는다.", "나는 집에 간다."),
    ],
)
def test_negations_are_known_in_many_languages(language, affirmed, negated, other):
    assert differ_in_negation(affirmed, negated, language, True) and differ_in_negation(negated, other, language, True)
    assert not differ_in_negation(affirmed, other, language, True)


def test_both_backends_and_any_batch_give_the_same_on_real_text(public_data):
    sources = (public_data / "laws-fr-en/valid.fr").read_text("utf-8").splitlines()
    targets = (public_data / "laws-fr-en/valid.en").read_text("utf-8").splitlines()
    pairs, sources = (
        list(zip(sources[1::2], targets[1::2], strict=True)),
        [text for text in sources[:40:2] if len(text) < 150],
    )
    native = remembering(*pairs)
    found = native.translate_quietly(sources)
    assert found == remembering(*pairs, backend="torch").translate_quietly(sources)
    assert (
        found
        == [native.translate_quietly([source])[0] for source in sources]
        != remembering().translate_quietly(sources)
    )


@pytest.mark.parametrize("language", ["zh", "km", "ar", "hi", "ru"])
def test_a_sentence_with_a_piece_missing_finds_its_pair_in_any_script(public_data, language):
    lines = (public_data / f"scripts/tico.{language}").read_text("utf-8").splitlines()
    memory = Memory(None, [Pair(line, "x") for line in lines])
    sample = [line.strip() for line in lines[::10] if len(line) > 30]
    hits = [memory.similar(line[: len(line) // 2] + line[len(line) // 2 + 4 :])[0].source == line for line in sample]
    assert sum(hits) >= 0.95 * len(sample)


@given(st.lists(st.tuples(st.text("ab .é字", max_size=6), st.text("xy ", max_size=3)), max_size=30))
def test_pair_by_pair_the_memory_holds_the_last_translation_of_each_source(pairs):
    memory, expected = Memory(None, added := []), {}
    for source, target in pairs:
        added.append(Pair(source, target))
        if source.strip() and target.strip():
            expected[" ".join(source.split())] = target.strip()
        assert {key: memory.exact(key).target for key in expected} == expected
        assert all(expected[" ".join(match.source.split())] == match.target for match in memory.similar(source))
