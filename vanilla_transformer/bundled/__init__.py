"""The French-English model, the sample corpus and the evaluate module that ship with the package."""

import re
from pathlib import Path

SAMPLE_CORPUS = Path(__file__).with_name("sample.tsv")
_MODELS = ("fr-en", "fr-en-2")


def bundled_model_path(name: str = "fr-en-2") -> str:
    """The folder of the French-English model, for `from_pretrained` or `pipeline`. "fr-en" is a smaller, older one.

    Users' adapters depend on the weights, so neither those nor the default may ever change.
    """
    if name not in _MODELS:
        raise ValueError(f"The bundled models are {' and '.join(_MODELS)}, not {name!r}.")
    return str(Path(__file__).with_name(name))


def relocated(path: str) -> str:
    """An adapter names its base by a path, which for a bundled model may lie in an installation that is long gone."""
    *folders, name = re.split(r"[\\/]", path)
    return bundled_model_path(name) if folders[-2:] == ["vanilla_transformer", "bundled"] and name in _MODELS else path


def metric_path() -> str:
    """For `evaluate.load(metric_path(), "bleu")` or `"chrf"`, which need no network."""
    return str(Path(__file__).with_name("translation_metric.py"))
