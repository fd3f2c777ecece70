"""BLEU and chrF as a module for `evaluate.load`, which copies this file and so needs it to stand alone."""

import unicodedata
from collections.abc import Iterable
from typing import Any

import datasets
import evaluate
from sacrebleu.metrics import BLEU, CHRF


def _composed(texts: Iterable[str]) -> list[str]:
    return [unicodedata.normalize("NFC", text) for text in texts]


class TranslationMetric(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        if self.config_name not in ("default", "bleu", "chrf"):
            raise ValueError(f"The metric is 'bleu' or 'chrf', not {self.config_name!r}.")
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="sacreBLEU's corpus BLEU or chrF, with its signature.",
            citation="Post (2018), A Call for Clarity in Reporting BLEU Scores",
            features=[
                datasets.Features({"predictions": text, "references": references})
                for references in (datasets.List(text), text)
            ],
        )

    def _compute(self, predictions: list[str], references: list[Any], **options: Any) -> dict[str, Any]:
        """Each prediction has one reference or a list of them. `options` go to sacreBLEU, such as tokenize="zh"."""
        metric = (CHRF if self.config_name == "chrf" else BLEU)(**options)
        streams = zip(*([row] if isinstance(row, str) else row for row in references), strict=True)
        score = metric.corpus_score(_composed(predictions), list(map(_composed, streams))).score
        return {"score": score, "signature": str(metric.get_signature())}
