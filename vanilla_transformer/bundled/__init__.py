"""The French-English model, the sample corpus and the evaluate module that ship with the package."""

from pathlib import Path

SAMPLE_CORPUS = Path(__file__).with_name("sample.tsv")


def bundled_model_path() -> str:
    """The folder of the French-English model, for `from_pretrained` or `pipeline`."""
    # Released models keep their folders, since adapters and stopped runs need the very model that they began from.
    return str(Path(__file__).with_name("fr-en-2"))


def metric_path() -> str:
    """For `evaluate.load(metric_path(), "bleu")` or `"chrf"`, which need no network."""
    return str(Path(__file__).with_name("translation_metric.py"))
