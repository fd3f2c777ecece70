"""A model's scores with 95% bootstrap intervals: python -m benchmarks.quality MODEL CORPUS [--moses] [--skip 1-9]

`--moses` adds the measure of published Multi30k results: BLEU on lower-cased, Moses-tokenised text.
"""

import argparse
from collections.abc import Sequence

from sacrebleu import BLEU, CHRF

from vanilla_transformer import Translator, VanillaTransformerConfig
from vanilla_transformer.corpora.sources import open_corpus
from vanilla_transformer.io.pairs import Pair, Report, Selection

RESAMPLES = 1000


def moses_tokenised(texts: Sequence[str], language: str) -> list[str]:
    from sacremoses import MosesPunctNormalizer, MosesTokenizer

    normaliser, tokeniser = MosesPunctNormalizer(language), MosesTokenizer(language)
    return [tokeniser.tokenize(normaliser.normalize(text.lower()), return_str=True) for text in texts]


def numbers_in(span: str) -> range:
    first, last = map(int, span.split("-"))
    return range(first, last + 1)


def read_pairs(corpus: str, config: VanillaTransformerConfig, skip: Sequence[range]) -> list[Pair]:
    pairs = open_corpus(corpus, Selection(config.source_lang, config.target_lang)).pairs(Report())
    return [pair for number, pair in enumerate(pairs, 1) if not any(number in span for span in skip)]


def translated(
    translator: Translator, corpus: str, skip: Sequence[range] = ()
) -> tuple[list[str], list[str], list[str]]:
    """Translations, references and sources."""
    pairs = read_pairs(corpus, translator.model.config, skip)
    results = translator.translate_with_details(pair.source for pair in pairs)
    return (
        [result.translations[0].text for result in results],
        [pair.target for pair in pairs],
        [p.source for p in pairs],
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("corpus")
    parser.add_argument("--moses", action="store_true")
    parser.add_argument("--skip", nargs="*", type=numbers_in, default=[], help="Pairs to leave out, counted from 1.")
    arguments = parser.parse_args()
    translator = Translator.from_pretrained(arguments.model)
    found, wanted, _ = translated(translator, arguments.corpus, arguments.skip)
    language = translator.model.config.target_lang
    measures = [("sacreBLEU", BLEU(), found, wanted), ("chrF", CHRF(), found, wanted)]
    if arguments.moses:
        sides = moses_tokenised(found, language), moses_tokenised(wanted, language)
        measures.append(("Lower-cased, tokenised BLEU", BLEU(tokenize="none", force=True), *sides))
    for name, metric, hypotheses, references in measures:
        score = metric.corpus_score(hypotheses, [references], n_bootstrap=RESAMPLES)
        print(f"{name}: {score.score:.2f} ± {score._ci:.2f}  {metric.get_signature()}")
    print(f"{len(found):,} sentences")


if __name__ == "__main__":
    main()
