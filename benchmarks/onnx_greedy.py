"""Greedy search with an ONNX export, as any runtime does it. It uses onnxruntime, tokenizers and none of our code."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer


class OnnxTranslator:
    def __init__(self, folder: Path, threads: int = 1) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # or each graph's threads slow the other's
        self.encoder, self.decoder = (
            onnxruntime.InferenceSession(folder / "onnx" / f"{name}.onnx", options)
            for name in ("encoder_model", "decoder_model_merged")
        )
        self.settings = json.loads((folder / "generation_config.json").read_bytes())
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_padding(pad_id=self.settings["pad_token_id"])

    def translate(self, texts: list[str]) -> list[str]:
        encodings = self.tokenizer.encode_batch(texts)
        ids, mask = np.array([one.ids for one in encodings]), np.array([one.attention_mask for one in encodings])
        (memory,) = self.encoder.run(None, {"input_ids": ids, "attention_mask": mask})
        feeds = {"encoder_hidden_states": memory, "encoder_attention_mask": mask}
        for past in self.decoder.get_inputs():
            if past.name.startswith("past_key_values"):
                feeds[past.name] = np.zeros((len(texts), past.shape[1], 0, past.shape[3]), np.float32)
        cache = [output.name.replace("present", "past_key_values") for output in self.decoder.get_outputs()[1:]]
        tokens, end = np.full((len(texts), 1), self.settings["decoder_start_token_id"]), self.settings["eos_token_id"]
        for step in range(ids.shape[1] + 50):
            feeds |= {"input_ids": tokens[:, -1:], "use_cache_branch": np.array([step > 0])}
            logits, *present = self.decoder.run(None, feeds)
            feeds |= zip(cache, present, strict=True)
            tokens = np.hstack([tokens, logits.argmax(-1)])
            if (tokens[:, -1] == end).all():  # after the end token, the decoder gives only that
                break
        return self.tokenizer.decode_batch(tokens.tolist())
