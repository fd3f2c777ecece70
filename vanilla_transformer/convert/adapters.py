"""Merges an adapter that PEFT saved into the model that it was trained on."""

from pathlib import Path

from ..errors import UserError
from ..hub.folders import adapter_folder, explained
from ..hub.loading import load_model, load_tokenizer


def merge_adapter(name: str, base: str, output: Path, trust_remote_code: bool) -> None:
    try:
        from peft import PeftConfig, PeftModel
    except ImportError:
        raise UserError(f"{name} holds an adapter, which needs PEFT: pip install peft") from None
    folder, (model, tokenizer) = adapter_folder(name), load_model(base, trust_remote_code=trust_remote_code)
    with explained(name):
        if PeftConfig.from_pretrained(str(folder)).is_prompt_learning:
            raise ValueError("a learnt prompt cannot be merged into a model; use PeftModel.generate.")
        if (folder / "tokenizer_config.json").exists() and len(own := load_tokenizer(folder)) > len(tokenizer):
            model.resize_token_embeddings(len(tokenizer := own))
        merged = PeftModel.from_pretrained(model, str(folder)).merge_and_unload()
        if not merged.lm_head.weight.equal(merged.decoder.embed_tokens.weight):
            raise ValueError("it parts the embeddings from the output layer; give Translator the PeftModel itself.")
    merged.save_pretrained(output)
    tokenizer.save_pretrained(output)
