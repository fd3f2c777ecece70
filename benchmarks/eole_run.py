"""Eole's whole job through its own commands: from raw text to a model, and that model's translations.

python -m benchmarks.eole_run train DATA/multi30k/train FOLDER UPDATES [NAME=VALUE ...]
python -m benchmarks.eole_run translate FOLDER SOURCES OUTPUT
"""

import json
import subprocess
import sys
from pathlib import Path

import sentencepiece

# Tuned on the validation set. First weights of this `spread` halve the updates that Xavier's need.
RECIPE = {"vocabulary": 5000, "tokens": 2000, "rate": 0.005, "warmup": 200, "spread": 0.05, "dropout": 0.0}


def _eole(command: str, config: dict[str, object], folder: Path) -> None:
    path = folder / f"{command}.yaml"
    path.write_text(json.dumps(config))
    subprocess.run([Path(sys.executable).with_name("eole"), command, "-config", path], check=True)


def _tokenising(folder: Path) -> dict[str, object]:
    models = {f"{side}_subword_model": str(folder / "pieces.model") for side in ("src", "tgt")}
    return {"transforms": ["sentencepiece"], "transforms_configs": {"sentencepiece": models}}


def train(prefix: str, output: str, updates: str, *changes: str) -> None:
    recipe = RECIPE | {name: json.loads(value) for name, value in (change.split("=") for change in changes)}
    folder, source, target = Path(output), f"{prefix}.en", f"{prefix}.de"
    folder.mkdir(parents=True)
    sentencepiece.SentencePieceTrainer.train(
        input=[source, target],
        model_prefix=folder / "pieces",
        model_type="bpe",
        vocab_size=recipe["vocabulary"],
        character_coverage=1.0,
        minloglevel=2,
    )
    pieces = [line.split("\t")[0] for line in (folder / "pieces.vocab").read_text().splitlines()]
    (folder / "vocabulary").write_text("".join(f"{piece}\n" for piece in pieces[3:]))  # Eole has its own specials
    model = {
        "architecture": "transformer",
        "layers": 4,
        "hidden_size": 128,
        "heads": 4,
        "transformer_ff": 256,
        "add_qkvbias": True,
        "add_ffnbias": True,
        "add_final_linear_bias": True,  # left out, its encoder has this bias only when it is loaded again
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "generator_bias": False,
        "embeddings": {"word_vec_size": 128, "position_encoding_type": "SinusoidalInterleaved"},
    }
    training = {
        "model_path": str(folder / "model"),
        "train_steps": int(updates),
        "save_checkpoint_steps": int(updates),
        "batch_type": "tokens",
        "batch_size": recipe["tokens"],
        "normalization": "tokens",
        "bucket_size": 29000,
        "num_workers": 0,
        "optim": "adamw",
        "adam_beta2": 0.98,
        "weight_decay": 0.1,
        "learning_rate": recipe["rate"],
        "decay_method": "cosine",
        "warmup_steps": recipe["warmup"],
        "max_grad_norm": 0,
        "label_smoothing": 0.1,
        "dropout": [recipe["dropout"]],
        "attention_dropout": [0.0],
        "param_init_method": "normal",
        "param_init": recipe["spread"],
        "compute_dtype": "bf16",
        "self_attn_backend": "pytorch",
        "log_attention_entropy": False,
    }
    config = {
        "data": {"corpus": {"path_src": source, "path_tgt": target}},
        "src_vocab": str(folder / "vocabulary"),
        "share_vocab": True,
        "seed": 1,
        "report_every": 100,
        "model": model,
        "training": training,
    }
    _eole("train", config | _tokenising(folder), folder)


def translate(output: str, sources: str, translations: str) -> None:
    folder = Path(output)
    config = {
        "model_path": str(folder / "model"),
        "src": sources,
        "output": translations,
        "beam_size": 5,
        "length_penalty": "avg",
        "batch_size": 64,
        "max_length": 80,
        "compute_dtype": "fp32",
        "self_attn_backend": "pytorch",
    }
    _eole("predict", config | _tokenising(folder), folder)


if __name__ == "__main__":
    {"train": train, "translate": translate}[sys.argv[1]](*sys.argv[2:])
