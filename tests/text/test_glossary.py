import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from toys import FRENCH_MODEL

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.errors import UserError
from vanilla_transformer.io.pairs import Report
from vanilla_transformer.text.glossary import Glossary, read_glossary


def with_terms(french, glossary, **options):
    return Translator(french.model, french.tokenizer, glossary=glossary, **options)


@pytest.mark.parametrize("beam_size", [1, 4])
def test_a_term_is_enforced_on_whole_words_only(french, beam_size):
    translator = with_terms(french, {"chant": "melody"}, beam_size=beam_size)
    assert re.search(r"\bmelody\b", translator.translate("J'aime ce chant."))
    assert translator.translate("Elle chante bien.") == with_terms(french, None, beam_size=beam_size).translate(
        "Elle chante bien."
    )


def test_a_term_takes_the_place_of_the_model_s_own_word(french):
    translator = with_terms(french, [("chien", "hound"), ("bronchite aiguë", "acute bronchitis")])
    assert translator.translate("Le chien est noir.") == "The hound is black."
    assert translator.translate("LE CHIEN EST NOIR.") == "THE HOUND IS BLACK."
    assert translator.translate("Le chien de {name} est <b>noir</b>.") == "{name}'s hound is <b>black</b>."
    assert re.fullmatch(r"Tom has (an? )?acute bronchitis\.", translator.translate("Tom a une bronchite aiguë."))
    assert translator.translate("Un chien voit un chien.").count("hound") == 2
    assert translator.translate("Regarde `chien` ici.").count("hound") == 0


def test_no_term_is_lost_to_a_cut_or_joins_two_lines(french):
    translator = with_terms(french, {"Oui. Non": "Quiz", "chat noir": "panther"})
    assert "Quiz" in translator.translate("Je joue à Oui. Non ce soir.")
    assert translator.translate("Le chat\nnoir dort.") == french.translate("Le chat\nnoir dort.")


def test_every_alternative_has_the_term_even_one_in_unseen_letters(french):
    translator = with_terms(french, {"Москва": "Moscow", "chat": "猫"})
    (result,) = translator.translate_with_details(["Mon chat est à Москва."], n_best=3)
    assert len(result.translations) > 1 and not result.warnings
    assert all(
        "猫" in found.text and "Moscow" in found.text and "Москва" not in found.text for found in result.translations
    )


def test_the_longest_term_wins_in_any_case_but_an_acronym_needs_its_capitals():
    glossary = Glossary(
        [("virus", "a"), ("Virus  respiratoire", "b"), ("OR", "c"), ("l'eau", "d"), ("東京", "e"), ("virus", "f")]
    )
    text = "VIRUS respiratoire, virus, or, OR, L’eau, antivirus, 私は東京に"
    found = [(text[start:end], term.targets) for start, end, term in glossary.find(text)]
    assert found == [
        ("VIRUS respiratoire", ("b",)),
        ("virus", ("a", "f")),
        ("OR", ("c",)),
        ("L’eau", ("d",)),
        ("東京", ("e",)),
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("g.csv", "fr,en\nchien,hound\n"),
        ("g.CSV", "\ufeffMy terms\r\n\r\nEnglish;French;Note\r\nhound;chien;noun\r\n;;\r\n"),
        ("g.tsv", "chien\thound\n"),
        ("g.txt", "source\ttarget\n chien \thound\nchat\t\n"),
    ],
)
def test_a_glossary_file_is_read_as_users_save_it(tmp_path, command, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8", newline="")
    outcome = command("translate", FRENCH_MODEL, "--glossary", tmp_path / name, stdin=b"Le chien est noir.")
    assert outcome.out == "The hound is black.\n" and "1 term" in outcome.err
    assert ("empty side: 1" in outcome.err) == (name == "g.txt")


def test_a_real_term_list_is_read_in_either_direction(public_data, french):
    path = public_data / "formats" / "tico19-terms.en-fr.csv"
    forward, backward = (read_glossary(path, *languages, Report()) for languages in (("en", "fr"), ("fr", "en")))
    assert len(forward) == 306 and ("AIDS", "SIDA") in forward and backward == [pair[::-1] for pair in forward]
    assert "AIDS" in with_terms(french, path).translate("Il a peur du SIDA.")


def test_a_useless_glossary_is_refused(tmp_path, refusal, french):
    (tmp_path / "g.csv").write_text("fr,en\n")
    assert "has no term" in refusal("translate", FRENCH_MODEL, "--glossary", tmp_path / "g.csv")
    assert "no such file" in refusal("translate", FRENCH_MODEL, "--glossary", tmp_path / "none.csv")
    assert "CSV or TSV" in refusal("translate", FRENCH_MODEL, "--glossary", tmp_path / "g.xlsx")
    with pytest.raises(UserError, match="over 200 characters"):
        with_terms(french, {"a" * 201: "b"})


@pytest.mark.parametrize(
    ("glossary", "text", "expected"),
    [
        ({"enregistrer": "save"}, "Enregistrer", "Save"),
        ({"enregistrer": "save"}, "Enregistrer le fichier", "Save the file"),
        ({"société": "Co"}, "La société a fermé hier.", "The Co closed yesterday."),
        ({"société": "Co"}, "La soci&eacute;t\xadé a fermé hier.", "The Co closed yesterday."),
        ({"États-Unis": "U.S."}, "Il habite aux États-Unis avec sa femme.", "He lives in the U.S. with his wife."),
        ({"États-Unis": "U.S."}, "Il habite aux États-Unis.", "He lives in the U.S."),
        ({"chien": "animal"}, "J'ai un chien.", "I have an animal."),
        ({"chien": "hound", "Tom": "Thomas"}, "J'aime le chien de Tom.", "I like Thomas's hound."),
        ({"États-Unis": "U.S."}, "Il habite aux États\u2011Unis.", "He lives in the U.S."),
        ({"téléphone": "iPhone"}, "Téléphone", "iPhone"),
    ],
)
def test_a_term_comes_once_in_its_case_and_the_rest_stays(french, glossary, text, expected):
    assert with_terms(french, glossary).translate(text) == expected


def test_a_plural_finds_its_term_and_a_word_in_another_sense_does_not():
    translator = Translator.from_pretrained(bundled_model_path("fr-en-2"), glossary={"porte": "gate", "chien": "hound"})
    gate, hounds, verb = translator.translate_with_details(["Ferme la porte.", "les chiens", "Elle porte une robe."])
    assert "the gate" in gate.translations[0].text and "hounds" in hounds.translations[0].text
    assert verb.translations[0].text == "She is wearing a dress." and "another sense" in verb.warnings[0]


def test_a_term_that_the_model_drops_costs_no_other_word(french):
    plain, steered = (
        one.translate_quietly(["La porte verte est ouverte."])[0]
        for one in (french, with_terms(french, {"verte": "teal"}))
    )
    assert "green" not in plain and steered.replace("teal ", "", 1) == plain


NOUNS = """chien chat maison voiture table livre arbre pomme fleur porte lit train avion école ville pain lait eau vin
chaise montre chapeau robe lune soleil jardin rue pont bateau cheval"""


@given(
    st.lists(st.sampled_from(NOUNS.split()), min_size=4, max_size=30, unique=True), st.sampled_from([", ", " et le "])
)
def test_many_terms_each_come_once_or_get_a_warning(french, nouns, link):
    translator = with_terms(french, {noun: f"zq{noun[::-1]}x" for noun in nouns})
    (result,) = translator.translate_with_details([f"Je vois le {link.join(nouns)}."])
    words, warned = re.findall(r"\w+", result.translations[0].text.lower()), " ".join(result.warnings)
    assert [words.count(f"zq{noun[::-1]}x") + warned.count(repr(noun)) for noun in nouns] == [1] * len(nouns)


def test_a_first_row_that_may_be_a_header_or_a_pair(tmp_path, command, french):
    (path := tmp_path / "g.csv").write_text("français,French\nchien,hound\n", encoding="utf-8")
    assert read_glossary(path, "fr", "en", Report()) == [("français", "French"), ("chien", "hound")]
    path.write_text("Term,French\nhound,chien\n", encoding="utf-8")
    remark = "so column 2 is fr; if that row is a pair, add a header row such as fr,en"
    assert remark in command("translate", FRENCH_MODEL, "--glossary", path).err
    with pytest.warns(UserWarning, match=remark):
        assert "hound" in with_terms(french, path).translate("Le chien est noir.")
