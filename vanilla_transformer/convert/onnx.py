"""Export to ONNX, in the layout that Optimum and transformers.js read."""

import json
from pathlib import Path

from transformers import PreTrainedTokenizerBase

from ..errors import UserError
from ..hub.push import ONNX_FILES
from ..model.modeling_vanilla import VanillaTransformerModel
from .limits import require_standard_heads
from .marian import marian_config

_MOST_BYTES = 2 * 10**9  # in one file, which protobuf limits to 2 GiB


def graph_files(model: VanillaTransformerModel, tokenizer: PreTrainedTokenizerBase, int8: bool) -> dict[str, bytes]:
    """By their paths in the folder."""
    try:
        from .onnx_graph import decoder_graph, encoder_graph
    except ModuleNotFoundError:
        raise UserError("This export needs ONNX: install this package with its [onnx] extra.") from None
    require_standard_heads(model.config, "Optimum's layout")
    if not tokenizer.is_fast:
        raise UserError(
            f"The ONNX export needs a tokenizer.json, and this model's {type(tokenizer).__name__} has none that would "
            "cut text the same way. Export it to ctranslate2 or marian."
        )
    for stack in (model.encoder, model.decoder):
        if (size := sum(weight.numel() for weight in stack.parameters()) * (1 if int8 else 4)) > _MOST_BYTES:
            raise UserError(f"An ONNX file holds 2 GB, and this model's {type(stack).__name__} has {size / 1e9:.1f}.")
    graphs = (build(model, int8).SerializeToString() for build in (encoder_graph, decoder_graph))
    return dict(zip(ONNX_FILES, graphs, strict=True))


def export_onnx(model: VanillaTransformerModel, tokenizer: PreTrainedTokenizerBase, folder: Path, int8: bool) -> None:
    for name, content in graph_files(model, tokenizer, int8).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    # The runtimes know a fixed list of model types. Of Marian's config they read only the sizes and the tokens.
    config = marian_config(model.config)
    # In a browser, transformers.js would otherwise look for files named *_quantized.onnx.
    config.update({"architectures": ["MarianMTModel"], "transformers.js_config": {"dtype": "fp32"}})
    config.save_pretrained(folder)
    model.generation_config.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    # Optimum runs on transformers 4, which knows the tokenizer's class only by this name.
    settings = json.loads((path := folder / "tokenizer_config.json").read_bytes())
    path.write_text(json.dumps(settings | {"tokenizer_class": "PreTrainedTokenizerFast"}, indent=2), encoding="utf-8")
