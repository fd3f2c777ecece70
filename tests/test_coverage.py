import pytest
from toys import FRENCH_MODEL

from vanilla_transformer import Translator

DROPPED = "La porte verte est ouverte."


@pytest.mark.parametrize("backend", ["native", "torch"])
def test_a_dropped_word_is_named_and_a_whole_translation_gets_no_warning(backend):
    translator = Translator.from_pretrained(FRENCH_MODEL, device="cpu", backend=backend)
    dropped, *whole = translator.translate_with_details([DROPPED, "La porte est ouverte.", "Est-ce que tu es là ?"])
    assert "green" not in dropped.translations[0].text and "leave out 'verte'" in dropped.warnings[0]
    assert not any(result.warnings for result in whole)


def test_only_a_translation_shorter_than_the_models_usual_pays_for_a_look(monkeypatch):
    translator = Translator.from_pretrained(FRENCH_MODEL, device="cpu")
    monkeypatch.setattr(translator.model.config, "length_ratio", 0.5)
    assert not translator.translate_with_details([DROPPED])[0].warnings
