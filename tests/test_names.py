from types import SimpleNamespace

import pytest
from toys import FRENCH_MODEL
from vanilla_transformer.text.best_variant import Choice
from vanilla_transformer.text.facts.names import _is_miscopied, with_names_whole
from vanilla_transformer.text.variants import Variant

from vanilla_transformer import Translator
from vanilla_transformer.text.tracked_text import TrackedText

MISCOPIED = "Marguerite:Marguer Ferrand:Frand Daniel:Dan Édith:Édithith Jensen:Iensen Afghanistan:Aghanistan"
TRANSLATED = (
    "Londres:London Finlande:Finland Brésil:Brazil Venise:Venice Napoléon:Napoleon Atlantique:Atlantic Marie:Mary"
    " Allemands:Germans Ligue:League Coupe:Cup Fondation:Foundation Bretagne:Britain Galles:Wales"
)


@pytest.mark.parametrize("pair", f"{MISCOPIED} {TRANSLATED}".split())
def test_a_bad_copy_is_told_from_a_translation(french, pair):
    assert _is_miscopied(*pair.split(":"), french._spelling, ("fr", "en")) == (pair in MISCOPIED)


@pytest.mark.parametrize(
    ("language", "source", "written", "is_put_right"),
    [
        ("fr", "Normalement, je dors.", "Normally, I sleep.", False),
        ("fr", "Installer", "Install", False),
        ("fr", 'Il dit : "Curieusement, non."', 'He says: "Curiously, no."', False),
        ("de", "Die Polizisten", "The Policemen", False),
        ("fr", "Marguerite dort.", "Marguer sleeps.", True),
        ("fr", "M. Jensen dort.", "Mr Iensen sleeps.", True),
    ],
)
def test_a_capital_that_any_word_would_have_makes_no_name(french, language, source, written, is_put_right):
    choice = Choice(Variant(TrackedText.of(source)), [SimpleNamespace(text=written)])
    mended = with_names_whole(SimpleNamespace(terms=()), choice, french._spelling, (language, "en"))
    assert bool(mended.variant.stand_ins) == is_put_right


def test_names_come_back_whole_inside_their_markup(french):
    text = "Marguerite habite à <b>Clermont-Ferrand</b>, pas à Londres."
    assert (
        "Clermont-Ferrand"
        not in Translator.from_pretrained(FRENCH_MODEL, raw=True).translate_quietly([text.replace("<b>", "")])[0]
    )
    (result,) = french.translate_with_details([text], alignment=True)
    assert all(name in result.translations[0].text for name in ("Marguerite ", "<b>Clermont-Ferrand</b>", "London"))
    assert (0, 0) in result.translations[0].alignment


@pytest.mark.parametrize("name", ["DiCaprio", "O'Brien"])
def test_a_name_with_a_second_capital_comes_back_whole(french, name):
    assert f" {name} " in french.translate(f"J'ai vu {name} hier.")


def test_a_glossary_may_respell_a_name():
    translator = Translator.from_pretrained(FRENCH_MODEL, glossary={"Marguerite": "Margret"})
    assert translator.translate("Marguerite est ici.").startswith("Margret ")
