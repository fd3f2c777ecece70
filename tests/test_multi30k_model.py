"""The English-German model that the repository keeps beside its benchmarks."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from vanilla_training.settings.recipes import read_settings

from vanilla_transformer import Translator

FOLDER = Path(__file__).parents[1] / "benchmarks" / "multi30k-en-de"


def test_it_is_stored_in_half_precision_and_translates_in_full():
    translator = Translator.from_pretrained(FOLDER, device="cpu")
    assert {tensor.dtype for tensor in load_file(FOLDER / "model.safetensors").values()} == {torch.float16}
    assert translator.model.dtype == torch.float32
    assert translator.translate("Two children are playing in the snow.") == "Zwei Kinder spielen im Schnee."


def test_its_recipe_is_the_one_that_made_it():
    model, recipe = Translator.from_pretrained(FOLDER).model, read_settings(FOLDER / "recipe.toml")
    assert (recipe["dropout"], recipe["length_penalty"]) == (
        model.config.dropout,
        model.generation_config.length_penalty,
    )
