import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from toys import FRENCH_MODEL, answering

from vanilla_transformer import Translator
from vanilla_transformer.text.numbers.comparing import compare
from vanilla_transformer.text.numbers.reading import numbers_in
from vanilla_transformer.text.numbers.writing import localised

FAITHFUL = [
    ("fr:en", "47,35 €", "€47.35"), ("fr:en", "47,35 €", "47.35 euros"), ("fr:en", "1 500 000", "1,500,000"),
    ("fr:en", "1\u202f500,5", "1500.50"), ("fr:en", "1,500 kg", "1.5 kg"), ("en:de", "1,500.25", "1.500,25"),
    ("fr:en", "à 17 h 45", "at 5:45 p.m."), ("fr:en", "à 17h", "at 17:00"), ("en:fr", "at 5pm", "à 17 h"),
    ("fr:en", "3 enfants", "Three children"), ("fr:en", "deux cents pages", "200 pages"),
    ("fr:en", "101 chiens", "a hundred and one dogs"), ("fr:en", "le 2e jour", "the second day"),
    ("fr:en", "le XIXe siècle", "the 19th century"), ("fr:en", "le 05/03/2020", "on March 5, 2020"),
    ("de:en", "am 12.03.2020", "on 2020-03-12"), ("fr:en", "15 %", "15 per cent"), ("fr:en", "-12", "minus 12"),
    ("fr:en", "10-12 ans", "10 to 12 years"), ("en:ja", "in 2020", "２０２０年に"), ("en:hi", "1,500,000", "15,00,000"),
    ("es:bzd", "3 perros", "chìchi mañàl"), ("bzd:es", "chìchi mañàl", "3 perros"), ("zh:en", "ni3 hao3", "hello"),
    ("fr:en", "en 2012 150 chiens", "150 dogs in 2012"), ("en:es-MX", "1,500", "1,500"),
    ("en:de", "21", "einundzwanzig"), ("fr:en", "deux heures et demie", "2:30"), ("fr:en", "années 50", "the 1950s"),
    ("fr:ja", "le 12/03/2020, 5 chats", "2020年3月12日、猫5匹"), ("fr:en", "1,5-2,5 %", "1.5 to 2.5%"),
    ("fr:en", "3 milliards", "three billion"), ("fr:en", "3 milliards de dollars", "$3bn"), ("fr:en", "3€99", "€3.99"),
    ("en:fr", "$3bn", "3 milliards de dollars"), ("en:ru", "in March 2020", "в марте 2020"),
    ("fr:en", "le 5 sept. 2020", "September 5, 2020"), ("fr:en", "le 5 juin 2020", "6/5/2020"), ("fr:en", "T3", "Q3"),
    ("en:fr", "5 may come", "5 viendront"), ("fr:en", "de 9h à 17h", "from 9:00 to 17:00"),
    ("fr:en", "le G20", "the G20"), ("fr:ja", "mars 2020", "2020年3月"), ("zh:en", "3万第纳尔", "30,000 dinars"),
    ("zh:en", "三万五千人", "35,000 people"), ("en:zh", "1.5 million", "150万"), ("ar:en", "٤٥ يوما", "45 days"),
    ("km:en", "តម្លៃ៣៤៥", "for 345"), ("en:hi", "1.5 million", "15 लाख"), ("fr:en", "quatre-vingt-dix-sept", "97"),
    ("fr:en", "46 cents par an", "46 cents a year"), ("fr:en", "5 M€", "€5 million"), ("fr:en", "20 °C", "20 degrees"),
]  # fmt: skip
UNFAITHFUL = [
    ("fr:en", "47,35 €", "4735 €"), ("fr:en", "47,35 €", "47.35"), ("fr:en", "1 500 000", "100,000"),
    ("fr:en", "1,500 kg", "1,500 kg"), ("fr:en", "17 h 45", "17:5"), ("fr:en", "3 enfants", "children"),
    ("fr:en", "des enfants", "250 children"), ("fr:en", "15 %", "$15"), ("fr:en", "le 1er juin 1990", "June 1990"),
    ("fr:en", "007", "7"), ("es:bzd", "en 1984", "e' tã"), ("es:bzd", "3", "4"), ("fr:en", "9" * 5000, "9" * 4999),
    ("fr:en", "-12", "12"), ("fr:en", "9:00-17:30", "9:0017:30"), ("fr:en", "3€99", "99 €3"),
    ("fr:en", "3 milliards", "3 million"), ("fr:en", "3 millions", "3"), ("fr:en", "le 1er juin", "July 1"),
    ("fr:en", "F2024-0153", "F 0153"), ("fr:en", "1920x1080", "1920"), ("zh:en", "3万第纳尔", "3 dinars"),
    ("ar:en", "٤٥ يوما", "54 days"), ("fr:en", "le XIXe siècle", "the twenty century"),
    ("fr:en", "quatre-vingt-dix-sept ans", "eighty-seven"), ("fr:en", "500 000", "500 0000"),
    ("fr:en", "7 162 cas", "7, 162 cases"), ("fr:en", "à 14:00", "at 14:000"), ("fr:en", "5 M€", "€5"),
    ("fr:en", "3 Md€", "€3m"), ("fr:en", "1.234,56 €", "€1.234.56"), ("fr:en", "1.000 chats", "1.000 cats"),
    ("fr:en", "20 °C", "20 days"),
]  # fmt: skip


def has_fault(source, translation, direction):
    return any(compare(source, direction[0], translation, direction[1]))


@pytest.mark.parametrize(("direction", "source", "translation"), FAITHFUL + UNFAITHFUL, ids=lambda text: text[:20])
def test_what_counts_as_a_fault(direction, source, translation):
    assert has_fault(source, translation, direction.split(":")) == ((direction, source, translation) in UNFAITHFUL)


LANGUAGES = st.sampled_from(["en", "fr", "de", "de-CH", "es", "tr", "ja", "bzd", None])


@given(st.from_regex(r"-?[$]?[0-9]{1,4}([ .,:/h-][0-9]{1,3}){0,3}( ?[%€])?", fullmatch=True), LANGUAGES, LANGUAGES)
@example("15,00,000", "en", "fr")
def test_a_number_written_for_another_language_is_the_same_number(text, source_lang, target_lang):
    for number in numbers_in(text, source_lang):
        written = localised(number, source_lang, target_lang)
        assert not has_fault(text[number.start : number.end], written, (source_lang, target_lang or source_lang))


SURVIVING = {
    "Le livre coûte 47,35 €.": r"47\.35.*(€|euro)|€47\.35",
    "Il a payé 1 500 000 euros.": "1,500,000",
    "Il fait -12 degrés.": "-12",
    "Il a gagné 3 milliards de dollars.": "3 billion",
    "Il est né en juin 1990.": "June",
    "Mon numéro est FR7630006000011234567890189.": "FR7630006000011234567890189",
    "J'habite au H2X 1Y4.": "H2X 1Y4",
    "Il a payé 12€50.": r"12\.50",
    "Il faut 1,5-2,5 % de sel.": r"1\.5(.| to )2\.5",
    "Le vol de 10h30-11h45 est plein.": "10:30(.| to )11:45",
    "Lisez les pages 10–12, § 4.": "10(.| to )12",
    "Appelez le 01 99 00 44 27.": "01 99 00 44 27",
    "Le train part à 17 h 45.": "17:45",
    "Les prix ont monté de 12,5 % en 2019.": r"12\.5%.*2019",
    "Mon code est <b>83749201938475610293</b>, {name}.": "<b>83749201938475610293</b>",
    "Elle est née le 23/11/1987 et a 3 chats, 14 chiens et 1 208 poules.": "23/11/1987.*1,208",
}


@pytest.mark.parametrize("options", [{}, {"beam_size": 1}, {"backend": "torch"}], ids=str)
def test_numbers_survive_in_every_alternative(options):
    translator = Translator.from_pretrained(FRENCH_MODEL, **options)
    results = translator.translate_with_details(list(SURVIVING), n_best=options.get("beam_size", 3), alignment=True)
    for (source, expected), result in zip(SURVIVING.items(), results, strict=True):
        assert re.search(expected, result.translations[0].text) and not any("number" in own for own in result.warnings)
        assert not any(has_fault(source, own.text, ("fr", "en")) for own in result.translations)


@pytest.mark.parametrize(("number", "is_right"), [("5.4.2", True), ("5.4.4.2", False), ("5.2", False)])
def test_a_section_s_number_keeps_its_parts(french, number, is_right):
    (result,) = answering(french, f"See section {number} here.").translate_with_details(["Voir l'article 5.4.2 ici."])
    assert (not result.warnings) == is_right


def test_a_huge_number_is_no_trouble(french):
    assert "9" * 23 in french.translate_quietly(["9" * 23 + " million"])[0]


def test_a_glossary_term_stays_when_a_number_is_mended():
    translator = Translator.from_pretrained(FRENCH_MODEL, glossary={"livre": "tome"})
    assert re.search(r"tome.*47\.35", translator.translate("Le livre coûte 47,35 dollars."))


def test_raw_text_is_left_to_the_model_but_gets_a_warning():
    with pytest.warns(UserWarning, match="lacks the number 1 500 000"):
        Translator.from_pretrained(FRENCH_MODEL, raw=True).translate("Il a payé 1 500 000 euros.")
