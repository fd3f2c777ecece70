"""The French-English model and the sample corpus that ship with the package."""

from pathlib import Path

SAMPLE_CORPUS = Path(__file__).with_name("sample.tsv")


def bundled_model_path() -> str:
    """The folder of the French-English model, for `from_pretrained` or `pipeline`."""
    return str(Path(__file__).with_name("fr-en"))
