"""Eole's own model, loss, optimiser and training step, on the batches that the others get."""

import runpy
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from eole.config.run import TrainConfig
from eole.inputters.inputter import build_vocab
from eole.models.model import get_model_class
from eole.trainer import build_trainer
from eole.utils import Statistics
from eole.utils.optimizers import Optimizer

from .worker import padded


def _config(workload: dict[str, Any], vocabulary: Path) -> TrainConfig:
    shape, on_gpu = workload["shape"], workload["device"] == "cuda"
    model = {
        "architecture": "transformer",
        "layers": shape["encoder_layers"],
        "hidden_size": shape["d_model"],
        "heads": shape["num_heads"],
        "transformer_ff": shape["d_ff"],
        "add_qkvbias": True,
        "add_ffnbias": True,
        "share_embeddings": True,
        "share_decoder_embeddings": True,
        "generator_bias": False,
        "embeddings": {"word_vec_size": shape["d_model"], "position_encoding_type": "SinusoidalInterleaved"},
    }
    training = {
        "optim": "adam",
        "learning_rate": 1e-4,
        "adam_beta2": 0.98,
        "max_grad_norm": 0,
        "label_smoothing": 0.1,
        "dropout": [shape["dropout"]],
        "attention_dropout": [0.0],
        "param_init_method": "xavier_uniform",
        "normalization": "tokens",
        "compute_dtype": workload["precision"],
        "self_attn_backend": "pytorch",
        "log_attention_entropy": False,
        "gpu_ranks": [0] if on_gpu else [],
        "model_path": str(vocabulary.parent / "model"),
    }
    return TrainConfig(
        data={"corpus": {"path_src": str(vocabulary), "path_tgt": str(vocabulary)}},
        src_vocab=str(vocabulary),
        src_vocab_size=shape["vocab_size"],
        share_vocab=True,
        vocab_size_multiple=1,
        model=model,
        training=training,
    )


def eole(workload: dict[str, Any]) -> Callable[[list[Any]], None]:
    runpy.run_path("vanilla_transformer/machine/allocator.py")["keep_freed_memory"]()
    device = workload["device"]
    with tempfile.TemporaryDirectory() as folder:
        vocabulary = Path(folder, "vocabulary")
        vocabulary.write_text("".join(f"t{index}\n" for index in range(4, workload["shape"]["vocab_size"])))
        config = _config(workload, vocabulary)
        vocabs = build_vocab(config, {"src": [], "tgt": []})
    device_id = 0 if device == "cuda" else -1
    model = get_model_class(config.model).for_training(config.model, vocabs, config.training, device_id=device_id)
    trainer = build_trainer(config, device_id, model, vocabs, Optimizer.from_config(model, config))
    pad, start, end = (vocabs["src"][vocabs["specials"][f"{name}_token"]] for name in ("pad", "bos", "eos"))

    def run(batches: list[Any]) -> None:
        for sources, targets in batches:
            batch = {
                "src": padded([[*row[:-1], end] for row in sources], pad, device),
                "srclen": torch.tensor([len(row) for row in sources], device=device),
                "tgt": padded([[start, *row[:-1], end] for row in targets], pad, device),
                "sco": torch.ones(len(sources), device=device),
                "cid": ["corpus"] * len(sources),
                "cid_line_number": list(range(len(sources))),
                "images": None,
                "prefix_len": None,
            }
            trainer._train_step([batch], sum(map(len, targets)), Statistics(), Statistics())

    return run
