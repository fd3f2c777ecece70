"""Datasets on the Hugging Face Hub, or laid out like one in a local folder."""

from collections.abc import Iterator
from pathlib import Path

import datasets
import pyarrow

from ..errors import UserError
from ..io.languages import closeness
from ..io.pairs import MissingLanguage, Selection

_SPLITS_FOR = {"train": ("train",), "valid": ("validation", "valid", "dev"), "test": ("test",)}


def open_dataset(spec: str, selection: Selection, role: str) -> datasets.Dataset:
    """`spec` is NAME[:CONFIG[:SPLIT]]. The config defaults to the language pair, the split to the `role`."""
    name, config, split = [*spec.split(":"), "", ""][:3]
    try:
        if Path(name, datasets.config.DATASETDICT_JSON_FILENAME).exists():
            splits = datasets.load_from_disk(name)
        elif Path(name, datasets.config.DATASET_STATE_JSON_FILENAME).exists():
            return datasets.load_from_disk(name)
        else:
            splits = datasets.load_dataset(name, config or _config_for(name, selection))
    except Exception as error:  # datasets has no common base class for what can go wrong here
        reason = str(error).strip().partition("\n")[0]
        kind = MissingLanguage if isinstance(error, ValueError) else UserError  # it has no config for the languages
        raise kind(f"{spec}: this is no local corpus, and it cannot be loaded as a dataset: {reason}") from error
    return split_of(splits, spec, role, split, f"; name one as {name}:{config}:SPLIT")


def split_of(splits: datasets.DatasetDict, name: str, role: str, split: str = "", advice: str = "") -> datasets.Dataset:
    wanted = (split,) if split else _SPLITS_FOR[role]
    for candidate in wanted:
        if candidate in splits:
            return splits[candidate]
    raise UserError(f"{name} has no {wanted[0]} split, only {', '.join(splits)}{advice}.")


def _config_for(name: str, selection: Selection) -> str | None:
    for config in datasets.get_dataset_config_names(name):
        sides = config.split("-")
        for order in (sides, sides[::-1]):
            if len(sides) == 2 and all(map(closeness, order, selection.languages)):
                return config
    return None


def batches_of(dataset: datasets.Dataset) -> Iterator[pyarrow.Table]:
    return dataset.with_format("arrow").iter(batch_size=4096)
