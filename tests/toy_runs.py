"""Training runs that take about a second."""

import json

import torch
from safetensors.torch import load_file
from toys import word_pairs, write_tsv

# An epoch has 8 updates.
RECIPE = {
    "vocab_size": 340, "d_model": 16, "d_ff": 32, "num_heads": 2, "encoder_layers": 1, "decoder_layers": 1,
    "dropout": 0.1, "batch_tokens": 120, "warmup_steps": 10, "peak_learning_rate": 0.01, "precision": "fp32",
    "max_steps": 20, "log_every": 1, "validate_every": 4, "save_every": 5, "keep": 3, "average": 3, "patience": 0,
    "ramp_epochs": 2, "lesson_fraction": 0, "subword_dropout": 0,
}  # fmt: skip


def write_recipe(path, settings):
    """A setting that is None keeps its default."""
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items() if value is not None))
    return path


def train_arguments(folder, name="run", valid=True, **settings):
    pairs = word_pairs(71)
    recipe = write_recipe(folder / f"{name}.toml", {**RECIPE, **settings})
    if not (folder / "train.tsv").exists():
        write_tsv(folder / "train.tsv", pairs[:64])
        write_tsv(folder / "valid.tsv", pairs[64:])
    arguments = ["train", "--train", folder / "train.tsv", "--source-lang", "en", "--target-lang", "de"]
    arguments += ["--valid", folder / "valid.tsv"] if valid else []
    return list(map(str, [*arguments, "--config", recipe, "--output", folder / name]))


def weights(folder):
    return load_file(folder / "model.safetensors")


def same_weights(first, second):
    first, second = weights(first), weights(second)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def events(folder, key):
    lines = (folder / "metrics.jsonl").read_text().splitlines()
    return {event["step"]: event[key] for event in map(json.loads, lines) if key in event}


def saved_steps(folder):
    return sorted(path.name for path in (folder / "checkpoints").iterdir())
