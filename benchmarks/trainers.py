"""Training contestants. Each takes a workload, and gives a function that makes one update for each batch."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from vanilla_training.corpus.batching import Sentences, TokenPairs, Update
from vanilla_training.optim.updates import Updater
from vanilla_training.run.ranks import Ranks
from vanilla_training.settings.recipes import Recipe

from vanilla_transformer import VanillaTransformerConfig, VanillaTransformerModel
from vanilla_transformer.convert.marian import to_marian
from vanilla_transformer.machine.allocator import keep_freed_memory
from vanilla_transformer.model.modeling_vanilla import sinusoids

from .worker import padded

Batch = list[list[list[int]]]  # [sources, targets]
Run = Callable[[list[Batch]], None]
SMOOTHING = 0.1


def _new_model(workload: dict[str, Any]) -> VanillaTransformerModel:
    torch.manual_seed(0)
    return VanillaTransformerModel(VanillaTransformerConfig(**workload["shape"])).train()


def _tensors(batch: Batch, device: str) -> dict[str, Tensor]:
    input_ids = padded(batch[0], 0, device)
    return {"input_ids": input_ids, "attention_mask": input_ids.ne(0).long(), "labels": padded(batch[1], -100, device)}


def _decoder_inputs(labels: Tensor) -> Tensor:
    return F.pad(labels[:, :-1].clamp(min=0), (1, 0), value=1)


def _loop(workload: dict[str, Any], model: nn.Module, loss_of: Callable[..., Tensor], update: bool = True) -> Run:
    device = workload["device"]
    optimizer = torch.optim.Adam(model.to(device).parameters(), 1e-4, (0.9, 0.98), 1e-9, fused=True)

    def run(batches: list[Batch]) -> None:
        for batch in batches:
            with torch.autocast(device, torch.bfloat16, enabled=workload["precision"] == "bf16"):
                loss = loss_of(**_tensors(batch, device))
            loss.backward()
            if update:
                optimizer.step()
            optimizer.zero_grad()

    return run


def ours(workload: dict[str, Any], **settings: Any) -> Run:
    keep_freed_memory()
    recipe = Recipe().changed(**workload["shape"], precision=workload["precision"], **settings)
    updater = Updater(_new_model(workload), recipe, Ranks(workload["device"]).accelerator)

    def run(batches: list[Batch]) -> None:
        for step, (sources, targets) in enumerate(batches, 100):
            batch = TokenPairs(Sentences.of(sources), Sentences.of(targets)).micro_batch(np.arange(len(sources)), 0)
            updater.update(Update([(0, batch)], batch.target_tokens, (0, 0)), step)

    return run


def stock_script(workload: dict[str, Any], marian: bool, update: bool) -> Run:
    """`model(**batch).loss.backward()`, as Hugging Face's translation script has it."""
    model = to_marian(_new_model(workload)) if marian else _new_model(workload)
    return _loop(workload, model, lambda **batch: model(**batch).loss, update)


def tuned_marian(workload: dict[str, Any]) -> Run:
    keep_freed_memory()
    model = to_marian(_new_model(workload))

    def loss_of(labels: Tensor, **source: Tensor) -> Tensor:
        logits = model(**source, decoder_input_ids=_decoder_inputs(labels), use_cache=False).logits
        return F.cross_entropy(logits.flatten(0, 1), labels.flatten(), label_smoothing=SMOOTHING)

    return _loop(workload, model, loss_of)


def torch_transformer(workload: dict[str, Any]) -> Run:
    keep_freed_memory()
    config, device = VanillaTransformerConfig(**workload["shape"]), workload["device"]
    shape = (config.d_model, config.num_heads, config.encoder_layers, config.decoder_layers, config.d_ff)
    transformer = nn.Transformer(*shape, config.dropout, batch_first=True)
    transformer.encoder.norm = transformer.decoder.norm = None
    for module in transformer.modules():  # spare it the two dropouts that the paper lacks
        if isinstance(module, nn.MultiheadAttention):
            module.dropout = 0.0
        elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
            module.dropout.p = 0.0
    embedding = nn.Embedding(config.vocab_size, config.d_model)
    nn.init.normal_(embedding.weight, std=config.d_model**-0.5)
    positions = sinusoids(1024, config.d_model).float().to(device)

    def embed(ids: Tensor) -> Tensor:
        return F.dropout(embedding(ids) * config.d_model**0.5 + positions[: ids.shape[1]], config.dropout)

    def loss_of(input_ids: Tensor, attention_mask: Tensor, labels: Tensor) -> Tensor:
        padding = attention_mask == 0
        hidden = transformer(
            embed(input_ids),
            embed(_decoder_inputs(labels)),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(labels.shape[1], input_ids.device),
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
            tgt_is_causal=True,
        )
        return F.cross_entropy(
            F.linear(hidden, embedding.weight).flatten(0, 1), labels.flatten(), label_smoothing=SMOOTHING
        )

    return _loop(workload, nn.ModuleList([transformer, embedding]), loss_of)


def matrix_products(workload: dict[str, Any], precision: str = "fp32") -> Callable[[list[int]], None]:
    """The limit: square products of the given sizes."""
    from vanilla_transformer.speed.kernels import product

    keep_freed_memory()
    matrix = torch.randn(workload["square"], workload["square"])
    matrix, multiply = (matrix.to(torch.int8), torch._int_mm) if precision == "int8" else (matrix, product)

    def run(repeats: list[int]) -> None:
        for _ in repeats:
            multiply(matrix, matrix)

    return run
