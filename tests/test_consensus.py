import json
import math
import shutil
from collections import Counter

import numpy as np
import pytest
from sacrebleu import CHRF
from toys import FRENCH_MODEL
from transformers import pipeline

from vanilla_transformer import Translator
from vanilla_transformer.decoding.consensus import Samples, agreements
from vanilla_transformer.model.beam import SearchSettings

TEXTS = ["Le moteur fait un bruit épouvantable.", "Il a payé 1 500 000 euros à <b>Marguerite</b>.", "Oui."]


def test_samples_follow_their_own_row_without_the_unlikely_tokens():
    beam = Samples([1], 2, SearchSettings(start_token=0, end_token=9, beam_size=4000))
    beam.advance(beam.propose(np.log([[0.6, 0.39, 0.01]])))
    beam.advance(beam.propose(np.log([[[0.01, 0.01, 0.98], [0.5, 0.49, 0.01]][own.tokens[0]] for own in beam.open])))
    shares = {tokens: count / 4000 for tokens, count in Counter(tuple(own.tokens) for own in beam.finished).items()}
    assert shares == pytest.approx({(0, 2): 0.6, (1, 0): 0.2, (1, 1): 0.2}, abs=0.03)
    assert {round(math.exp(own.log_probability), 3) for own in beam.finished} == {0.588, 0.195, 0.191}


def test_agreement_follows_the_mean_chrf_against_the_others():
    texts = ["the black dog sleeps", "a black dog is asleep", "the black dog", "the black dog is sleeping", "hello", ""]
    plain = [sum(CHRF().sentence_score(own, [other]).score for other in texts if other != own) for own in texts]
    assert np.corrcoef(np.exp(agreements(texts)), plain)[0, 1] > 0.98


def test_a_saved_consensus_is_used_on_both_backends_unless_a_beam_is_asked_for(french, tmp_path):
    path = shutil.copytree(FRENCH_MODEL, tmp_path / "model") / "config.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "consensus_samples": 16}))
    translator = Translator.from_pretrained(path.parent)
    results = translator.translate_with_details(TEXTS, n_best=2, alignment=True)
    best = [result.translations[0].text for result in results]
    assert (
        "1,500,000" in best[1]
        and "<b>" in best[1]
        and results[0].translations[0].score > results[0].translations[1].score
    )
    assert best == [translator.translate_quietly([text])[0] for text in TEXTS] != french.translate_quietly(TEXTS)
    assert Translator.from_pretrained(path.parent, backend="torch").translate_quietly(TEXTS) == best
    assert Translator.from_pretrained(path.parent, beam_size=4).translate_quietly(TEXTS) == french.translate_quietly(
        TEXTS
    )
    translate = pipeline("translation", model=str(path.parent))
    for keywords, expected in (
        ({}, best),
        ({"max_length": 1024}, best),
        ({"num_beams": 4}, french.translate_quietly(TEXTS)),
    ):
        assert [own["translation_text"] for own in translate(TEXTS, **keywords)] == expected
    assert translator.model.generate(**translator.tokenizer(TEXTS[2:], return_tensors="pt")).shape[1] > 2
