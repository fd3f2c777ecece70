"""A folder whose files are damaged or do not belong together is refused by the file's name."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from toy_runs import train_arguments
from toys import FRENCH_MODEL, word_pairs
from vanilla_training.corpus.tokenizer import train_tokenizer

from vanilla_transformer.bundled import SAMPLE_CORPUS


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FRENCH_MODEL, tmp_path / "model")


@pytest.mark.parametrize("backend", ["native", "torch"])
@pytest.mark.parametrize(
    ("changes", "named"),
    [
        (None, "decoder_start_token_id"),
        ({"num_beams": "4"}, "num_beams"),
        ({"num_beams": 0}, "num_beams"),
        ({"max_length": 2.5}, "max_length"),
        ({"length_penalty": 1000}, "length_penalty"),
    ],
)
def test_wrong_search_settings(folder, refusal, backend, changes, named):
    path = folder / "generation_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes if changes else {}))
    message = refusal("translate", folder, "--backend", backend, stdin=b"Il pleut.")
    assert "generation_config.json" in message and named in message


@pytest.mark.parametrize("name", ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"])
def test_a_file_that_is_cut_short(folder, refusal, name):
    (folder / name).write_bytes((folder / name).read_bytes()[:100])
    assert f"its {name} is damaged" in refusal("translate", folder, stdin=b"Il pleut.")


def test_another_models_tokenizer(folder, tmp_path, command, refusal):
    train_tokenizer(word_pairs(50), 300).backend_tokenizer.save(str(folder / "tokenizer.json"))
    assert "tokenizer.json is another model's" in refusal("translate", folder, stdin=b"Il pleut.")

    command(*train_arguments(tmp_path, max_steps=1))
    content = json.loads((path := tmp_path / "run" / "tokenizer.json").read_bytes())
    vocab = content["model"]["vocab"]
    vocab["a"], vocab["e"] = vocab["e"], vocab["a"]
    path.write_text(json.dumps(content))
    assert "tokenizer.json is another model's" in refusal("translate", tmp_path / "run", stdin=b"red dog.")


def test_a_weight_that_the_model_has_no_place_for(folder, tmp_path, refusal):
    weights = load_file(folder / "model.safetensors") | {"encoder.gate.weight": torch.ones(2)}
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert "encoder.gate.weight" in refusal("translate", folder, stdin=b"Il pleut.")
    assert "encoder.gate.weight" in refusal(
        "train", "--from", folder, "--train", SAMPLE_CORPUS, "--output", tmp_path / "o"
    )
