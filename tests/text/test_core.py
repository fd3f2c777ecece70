"""What is not language must come back whole, whatever the model makes of the rest."""

import copy
import html.entities
import re
import warnings
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sample_text import FRENCH, ITEMS, UNSEEN, spans_in
from toys import FRENCH_MODEL, answering
from transformers import pipeline

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.decoding.text_search import TextSearch
from vanilla_transformer.io.vocabulary import Alphabet
from vanilla_transformer.text.code_fences import with_code_marked
from vanilla_transformer.text.inline import Unit
from vanilla_transformer.text.spelling import Spelling


def translated(translator, text):
    return translator.translate_with_details([text])[0].translations[0].text


@pytest.mark.parametrize("model", ["french", "babbler"])
def test_every_item_comes_back_once_from_any_model(model, request):
    items = ITEMS + UNSEEN
    results = request.getfixturevalue(model).translate_with_details(f"Donne {item} à ma mère." for item in items)
    for item, result in zip(items, results, strict=True):
        text = result.translations[0].text
        assert text.count(item) == 1 and "mère" not in text and "<unk>" not in text


def test_placeholders_stand_where_their_words_would(french):
    assert french.translate("{{team}} a donné {count} livres à %2$s.") == "{{team}} gave {count} books to %2$s."
    assert french.translate("Le chien de {name} est noir.") == "{name}'s dog is black."
    address = "https://Example.com/Open-The/Door?a=1&b=Two"
    assert french.translate(f"Je vais à {address} demain.").endswith(f" to {address} tomorrow.")


def test_a_placeholder_that_is_no_word_of_its_sentence_changes_no_other():
    translator = Translator.from_pretrained(bundled_model_path("fr-en-2"))
    plain, marked = translator.translate(["Chaque crime doit être puni.", "Chaque {name} crime doit être puni."])
    assert marked.replace(" {name}", "") == plain != marked


def test_tags_follow_their_words(french):
    assert french.translate("J'ai une voiture <em>rouge</em>.<br/>") == "I have a <em>red</em> car.<br/>"
    assert french.translate("<p>Il fait <b>très <i>froid</i></b>.</p>") == "<p>It's <b>very <i>cold</i></b>.</p>"
    assert french.translate("- J'aime **ton** [chien](a.html).") == "- I like **your** [dog](a.html)."
    assert french.translate("<i>Je suis</i> <b>fatigué.</b>").endswith("tired.</b>")
    first, second = french.translate(["Il pleut.", "Je reste ici."])
    assert french.translate("<b>Il pleut. Je reste ici.</b>") == f"<b>{first} {second}</b>"
    assert french.translate("Il pleut. <b>Je reste ici.</b>") == f"{first} <b>{second}</b>"


def test_an_emoji_can_end_a_sentence(french):
    second = french.translate("Apporte une assiette.")
    assert french.translate("Le gâteau est prêt 🎂 Apporte une assiette.") == f"The cake is ready 🎂 {second}"


def _tagged(children):
    return st.tuples(st.sampled_from(["b", "i", "a", "p"]), st.lists(children, max_size=4)).map(
        lambda tag: f"<{tag[0]}>{' '.join(tag[1])}</{tag[0]}>"
    )


MARKUP = st.lists(
    st.recursive(st.sampled_from([*FRENCH, "{x}", "%s", "🎂", "東", "<br/>", "<img/>"]), _tagged, max_leaves=8),
    max_size=6,
).map(" ".join)


@pytest.mark.parametrize("model", ["french", "babbler"])
def test_markup_stays_well_formed_and_whole(model, request):
    translator, spans = request.getfixturevalue(model), re.compile(r"<[^<>]*>|\{x\}|%s|🎂|東")

    def ancestry(element, above=()):
        return sorted(
            [(*above, element.tag)] + [a for child in element for a in ancestry(child, (*above, element.tag))]
        )

    @given(MARKUP)
    def check(text):
        output = translated(translator, text)
        assert sorted(spans.findall(output)) == sorted(spans.findall(text))
        before, after = (ElementTree.fromstring(f"<root>{side}</root>") for side in (text, output))
        assert ancestry(after) == ancestry(before)

    check()


ANY_TEXT = st.text() | st.lists(st.sampled_from([*ITEMS, *UNSEEN, *FRENCH, *'  \n\t*«»"()', "<b>", "</b>"])).map(
    "".join
)


@given(text=ANY_TEXT)
def test_any_text_keeps_its_lines_and_spans_and_aligns_within_range(babbler, text):
    (result,) = babbler.translate_with_details([text], alignment=True, confidences=True)
    output = result.translations[0]
    assert output.text.count("\n") == text.count("\n")
    assert all(span in output.text for span in spans_in(text))
    assert all(0 <= i < len(text.split()) and 0 <= j < len(output.text.split()) for i, j in output.alignment)


def test_capitals_quotes_accents_and_a_missing_stop_change_nothing(french):
    assert (
        french.translate("FERME LA FENÊTRE, S'IL TE PLAÎT.")
        == french.translate("Ferme la fenêtre, s'il te plaît.").upper()
    )
    assert french.translate("JE CONNAIS {Name}.") == "I KNOW {Name}."
    clean = french.translate("J'aime l'été.")
    variants = [
        "J’aime l’été.",
        "J'aime l'e\u0301te\u0301.",
        "J&#39;aime l'&eacute;t&eacute;.",
        "J'AIME l'été.",
        "J'aime   l'été.",
    ]
    assert french.translate(variants) == [clean] * 5
    assert french.translate("J'aime l'été") == clean.removesuffix(".")
    quoted = french.translate(["« J'aime l'été. Il pleut. »", "“J'aime l'été.”", "(J'aime l'été.)"])
    assert quoted == [f'"{clean} {french.translate("Il pleut.")}"', f"“{clean}”", f"({clean})"]


SPACES = [
    "\xa0",
    "\u202f",
    "\u2009",
    "\u2003",
    "\u3000",
    "&nbsp;",
    "&#160;",
    "&#x202F;",
    "&thinsp;",
    "&nbsp;&nbsp;",
    " &nbsp;",
]


INVISIBLES = [*"\u200b\u200c\u200d\u200e\u2060\ufeff\xad\u034f", "&shy;", "&#8203;", "&zwnj;"]
CLEAN = ["Le chien est noir.", "J’ai 3 enfants, et toi ?", "M. Dupont a payé 1 500 euros !", "L'été, ça coûte 5 €."]


@given(st.sampled_from(CLEAN), st.randoms(use_true_random=False))
def test_spaces_invisible_marks_and_entities_change_no_translation(french, text, random):
    def changed(match):
        if match[0] == " ":
            return random.choice([" ", *SPACES])
        named = html.entities.codepoint2name.get(ord(match[0]), f"#{ord(match[0])}")
        letter = random.choice([match[0]] * 4 + [f"&{named};", f"&#x{ord(match[0]):x};"])
        return letter + random.choice([""] * 40 + INVISIBLES)

    assert translated(french, re.sub(r" |[a-zé](?=[a-zé])", changed, text)) == translated(french, text)


def test_a_character_of_the_vocabulary_that_the_model_has_hardly_seen_passes_through(french):
    assert set("ö+/") <= set(french.tokenizer.get_vocab())
    for text, item in (("Je vais à Malmö demain.", "Malmö"), ("Le chien + le chat dorment.", "+")):
        assert item in translated(french, text)
    recorded = Spelling(french.tokenizer, Alphabet(french.tokenizer, "", ""), "fr")
    assert not list(recorded.unreadable(Unit("Malmö")))  # a record outranks the guess


@pytest.mark.parametrize("sign", ["&", "&amp;"])
def test_an_ampersand_and_both_its_neighbours_survive(french, sign):
    assert french.translate(f"J'aime le pain {sign} le fromage.") == f"I like bread {sign} cheese."
    assert french.translate(f"Il vend du pain et du lait {sign} des pommes.").endswith(f"and milk {sign} apples.")
    assert french.translate(f"Il travaille chez AT{sign}T.").endswith(f" AT{sign}T.")


@pytest.mark.parametrize(
    "frame",
    [
        "\x1b[32m{}\x1b[0m",
        "\\033[1;31m{}\\033[0m",
        "[00:12.50]{}",
        "[01:02:03] {}",
        "<00:12.50>{}",
        "|{}|{}||",
        "b) {}",
        "(iv) {}",
    ],
)
def test_codes_times_and_cells_are_copied(french, frame):
    assert french.translate(frame.replace("{}", "Je suis fatigué.")) == frame.replace("{}", "I'm tired.")


@pytest.mark.parametrize("unit", ["20 m²", "90 km/h", "55 €/kg", "37 °C", "n° 12", "45 k€"])
def test_a_unit_with_a_rare_symbol_stays_whole(french, unit):
    assert f" {unit}" in french.translate(f"Le prix est {unit} ici.")


@pytest.mark.parametrize("pair", ["()", "[]"])
def test_rare_brackets_stay_around_their_words(french, pair):
    assert french.translate("Le chien {}noir{} est là.".format(*pair)).startswith("The {}black{} dog ".format(*pair))


def test_a_label_keeps_its_ending_and_its_shortcut_and_asks_nothing(french):
    bare = french.translate("Fermer la porte")
    for typed, kept in ((" :", ":"), ("\u202f:", ":"), (":", ":"), ("...", "..."), ("…", "…")):
        assert french.translate(f"Fermer la porte{typed}") == bare + kept
    assert french.translate(["<b>Fermer la porte</b> :", "Fermer la porte* :"]) == [f"<b>{bare}</b>:", f"{bare}*:"]
    assert french.translate(["&Fermer la porte", "Fe&rmer la porte"]) == [f"&{bare}", bare.replace("r", "&r", 1)]


@pytest.mark.parametrize(("text", "count"), [("Le chat dort.", 1), ("Burundi", 0), ("New York City", 0)])
def test_a_sentence_that_equals_its_source_gets_a_warning_but_a_name_does_not(french, text, count):
    (result,) = answering(french, text).translate_with_details([text])
    assert result.warnings == [f"A translation is suspect: it equals its source. [untranslated] {text!r}"] * count


def test_spaces_around_sentences_are_kept_as_they_are(french):
    rain, thanks = french.translate(["Il pleut.", "Merci."])
    assert french.translate("\xa0Il pleut.\xa0Merci.<td>&nbsp;</td>") == f"\xa0{rain}\xa0{thanks}<td>&nbsp;</td>"


def test_an_acronym_is_not_shouting(french):
    assert translated(answering(french, "I watch NHK."), "Je vois NHK.") == "I watch NHK."


def test_deep_nesting_and_long_runs_of_markup_are_no_trouble(french):
    for markup in ("<b>" * 2000 + "chat" + "</b>" * 2000, "🎂 " * 2000 + "chat", "{" * 2000 + " chat"):
        output = translated(french, f"Le {markup} est noir.")
        assert [output.count(part) for part in ("<b>", "</b>", "🎂")] == [
            markup.count(p) for p in ("<b>", "</b>", "🎂")
        ]


def test_text_without_language_is_left_alone(french):
    for text in ("12:30", "---", "{a}/{b}", "<div>\n</div>", "```py\nle chat = 1\n```", "<script>le(chat)</script>"):
        assert french.translate(text) == text
    with pytest.warns(UserWarning, match="never seen its letters"):
        assert french.translate("Привет мир") == "Привет мир"


def test_fenced_code_is_kept_in_a_stream_of_lines(command, french):
    lines = ["Il pleut.", "```py", "le chat dort", "```", "Il pleut.\tMerci.", "~~~", "Il pleut."]
    rain, thanks = french.translate(["Il pleut.", "Merci."])
    expected = [rain, *lines[1:4], f"{rain}\t{thanks}", "~~~", rain]
    assert command("translate", FRENCH_MODEL, stdin="\n".join(lines).encode()).out.splitlines() == expected
    assert french.translate("\n".join(lines)).splitlines() == expected


@given(st.lists(st.sampled_from(["```", "~~~", "````", "a", ""]), max_size=12))
def test_marking_code_keeps_every_line(lines):
    assert [line for line, _ in with_code_marked(lines)] == lines


def test_raw_text_goes_to_the_model_as_it_is(command, refusal, french):
    lines = ["```", "IL PLEUT. <b>Łukasz</b> reste\xa0ici", "```"]
    output = french.model.generate(**french.tokenizer(lines, padding=True, return_tensors="pt"))
    expected = [text.strip() for text in french.tokenizer.batch_decode(output, skip_special_tokens=True)]
    assert command("translate", FRENCH_MODEL, "--raw", stdin="\n".join([*lines, "\n"]).encode()).out.splitlines() == [
        *expected,
        "",
    ]
    assert "limit for raw text" in refusal("translate", FRENCH_MODEL, "--raw", stdin=b"chat " * 2000)


def test_swapped_unnumbered_placeholders_are_reported(french):
    texts = ["Les %d chiens de %s sont noirs.", "Les %1$d chiens de %2$s sont noirs."]
    swapped, numbered = french.translate_with_details(texts)
    assert numbered.translations[0].text == "%2$s's %1$d dogs are black." and not numbered.warnings
    assert "changed their order" in swapped.warnings[0]


def test_the_pipeline_handles_real_text_with_any_setting(french):
    translate = pipeline("translation", model=FRENCH_MODEL, trust_remote_code=True)
    text = "Il pleut.\n\n  Le chien de {name} est <b>noir</b>."
    expected = [{"translation_text": french.translate(text)}]
    assert translate(text) == translate(text, no_repeat_ngram_size=4) == next(translate(t for t in [text])) == expected
    with warnings.catch_warnings(action="ignore"):
        samples = translate(text, do_sample=True, num_beams=1, num_return_sequences=3)
    assert [sample["translation_text"].count("{name}") for sample in samples] == [1, 1, 1]


def test_a_model_s_own_stock_settings_are_followed(french):
    model = copy.deepcopy(french.model)
    model.generation_config.suppress_tokens = french.tokenizer("dog", add_special_tokens=False)["input_ids"]
    assert " dog" not in translated(Translator(model, french.tokenizer), "Le chien est noir.").replace(" dogs", "")


RIGHT = {
    "Les Israéliens sont venus.": "The Israelis came.",
    "Le Département de la justice a refusé.": "The Department of Justice refused.",
    "Il a 10<sup>6</sup> livres.": "He has 10<sup>6</sup> books.",
    "La chambre a 25 m<sup>2</sup>.": "The room has 25 m<sup>2</sup>.",
    "Il est né au XIX<sup>e</sup> siècle.": "He was born in the 19<sup>th</sup> century.",
    "Il est né au XIXe siècle.": "He was born in the 19th century.",
    "Il a quatre-vingt-dix-sept ans.": "He's 97.",
    "Il a ٤٥ ans.": "He's 45 years old.",
    "<span>Rouge</span><span>Bleu</span>": "<span>Red</span><span>Blue</span>",
    "<span>rouge</span><span>bleu</span>": "<span>red</span><span>blue</span>",
    "<b>Bon</b><i>jour</i>": "<b>Hel</b><i>lo</i>",
    "Une voiture {% if a %}rouge{% else %}bleue{% endif %}.": "A car {% if a %}red{% else %}blue{% endif %}.",
    "Il est {if $a}rouge{else}bleu{/if}.": "He is {if $a}red{else}blue{/if}.",
    "Le chien est [s]noir[/s].": "The dog is [s]black[/s].",
    "**chien *maison***": "**dog *house***",
    "« Ils m’ont dit que oui.": '"They told me that yes.',
    "Les <g>mesures</g> liées à la sécurité sont bonnes.": "Security <g>measures</g> are good.",
}


def test_facts_and_markup_that_a_bare_model_would_change():
    translator = Translator.from_pretrained(bundled_model_path("fr-en-2"))
    assert dict(zip(RIGHT, translator.translate(RIGHT.keys()), strict=True)) == RIGHT
    assert translator.translate("OBJET : [Covid-19] Alléger la charge").startswith("Subject: [Covid-19] ")
    assert "1<sup>st</sup>" in translator.translate("Il part le 1<sup>er</sup> mai.")


def test_a_sentence_is_searched_once_and_attended_to_only_if_it_has_markup(french, monkeypatch):
    calls = []
    for name in ("best", "examine"):

        def counted(search, batch, *rest, name=name, plain=getattr(TextSearch, name)):  # noqa: B008
            calls.extend([name] * len(batch))
            return plain(search, batch, *rest)

        monkeypatch.setattr(TextSearch, name, counted)
    french.translate(["Il a 25 livres. Le chien de {name} est noir.", "IL PLEUT"])
    assert calls == ["best"] * 3
    french.translate_with_details(["Le <b>chien</b> est <i>noir</i>."], alignment=True, confidences=True)
    assert calls[3:] == ["best", "examine"]
