"""What a saved folder does where the package is absent, and what its card says of that."""

import pytest
from huggingface_hub import ModelCard
from hypothesis import given
from hypothesis import strategies as st
from processes import without_the_package
from sacrebleu import BLEU, CHRF
from toy_runs import RECIPE, events, write_recipe
from toys import word_pairs, write_tsv
from transformers import AutoModel, AutoTokenizer

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.io.lines import read_lines
from vanilla_transformer.model.sentences import join_text, split_text

TRANSLATE = """from transformers import pipeline
translate = pipeline("translation", model=sys.argv[1], trust_remote_code=True)
for options in ({}, {"batch_size": 3})[: int(sys.argv[2])]:
    print(json.dumps([result["translation_text"] for result in translate(sys.argv[3:], **options)]))
"""


def sentences(text, language="en"):
    return split_text(text, language, lambda _: True)[0]


@pytest.mark.parametrize(
    ("language", "expected"),
    [
        ("fr", ["M. Dupont et Mme. Roy sont là.", "Oui.", "Pourquoi ?", "« Il pleut ! » dit-il.", "Bon…", "Fin"]),
        (
            "en",
            ["Dr. J. Smith of the U.S. Army paid $3.50, e.g. for No. 5.", "So did I.", '"Stop."', "He is 25.", "Yes"],
        ),
        ("de-AT", ["Er kam am 3. Mai, z. B. mit Tom.", "Das war 2020.", "„Gut.“", "Ende."]),
        ("fr", ["il pleut.", "m. dupont est là.", "et toi ?", "nous partons."]),
        ("en", ["It has cats, dogs, etc. and more.", "then it rained."]),
        ("km", ["គ្រូទិញសៀវភៅ។", "គ្រូមក។"]),
        ("hi", ["वह आया।", "वह गया।"]),
        ("zh", ["他来了。", "他说：“你好！”", "好吗？"]),
    ],
)
def test_sentences_are_found(language, expected):
    assert sentences(("" if language == "zh" else " ").join(expected), language) == expected


@given(st.text("Aa .?»\n\t1。"), st.integers(1, 20))
def test_no_text_is_lost_and_each_segment_fits(text, limit):
    segments, gaps = split_text(text, "en", lambda piece: len(piece) <= limit)
    assert join_text(segments, gaps, "zh") == text and all(0 < len(segment) <= limit for segment in segments)
    assert not any(map(str.isalpha, "".join(gaps)))


@pytest.mark.parametrize("language", ["en", "fr", "de"])
def test_the_lines_of_real_news_are_found_again(public_data, language):
    lines = [line for line in read_lines(public_data / f"wmt14/newstest2013.{language}") if line.endswith(".")][:1000]
    assert len(set(lines) & set(sentences(" ".join(lines), language))) >= 0.93 * len(lines)


def test_the_bundled_model_translates_paragraphs_as_the_package_does(tmp_path):
    for auto_class in (AutoModel, AutoTokenizer):
        auto_class.from_pretrained(bundled_model_path()).save_pretrained(tmp_path)
    paragraph = "Il pleut. Je reste ici.  M. Dupont est fatigué.\n\nOù est la gare\u202f?\n"
    texts = ["L’homme n’a pas d’argent.", paragraph, " ", "12:30", "Merci."]
    expected = Translator.from_pretrained(bundled_model_path()).translate(texts)
    assert expected[0] == "The man has no money."
    assert without_the_package(TRANSLATE, tmp_path, 2, *texts) == [expected] * 2


def test_a_trained_model_reads_curly_apostrophes_writes_its_own_and_scores_what_its_card_says(tmp_path, command):
    def spelt(english, german):
        return english.replace("dog", "dog's").capitalize(), german.replace("Hund", "Hund’s")

    pairs = [spelt(*pair) for pair in word_pairs(900) if pair[0].count(" ") < 3]
    # Some have two sentences, which the pipeline takes one at a time.
    valid = pairs[:20] + [(f"{a} {c}", f"{b} {d}") for (a, b), (c, d) in zip(pairs[20:25], pairs[25:30], strict=True)]
    settings = {"d_model": 32, "vocab_size": 400, "batch_tokens": 400, "max_steps": 100, "validate_every": 100}
    recipe = write_recipe(tmp_path / "recipe.toml", {**RECIPE, **settings, "save_every": 100})
    corpora = "--train", write_tsv(tmp_path / "t.tsv", pairs[30:]), "--valid", write_tsv(tmp_path / "v.tsv", valid)
    run = tmp_path / "run"
    command("train", *corpora, "--source-lang", "en", "--target-lang", "de", "--config", recipe, "--output", run)

    sources, references = zip(*valid, strict=True)
    (found,) = without_the_package(TRANSLATE, run, 1, *sources, *(text.replace("'", "’") for text in sources))
    straight, curly = found[: len(valid)], found[len(valid) :]
    assert straight == curly and "Hund’s" in " ".join(straight) and "'" not in " ".join(straight)
    scores = [round(metric.corpus_score(straight, [references]).score, 2) for metric in (BLEU(), CHRF())]
    assert [result.metric_value for result in ModelCard.load(run / "README.md").data.eval_results] == scores
    assert scores[1] != round(events(run, "model_chrf")[100], 2)
