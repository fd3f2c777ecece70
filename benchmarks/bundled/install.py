"""Makes a finished run the bundled model: python benchmarks/bundled/install.py RUN_FOLDER"""

import json
import shutil
import sys
from pathlib import Path

from safetensors.torch import load_file, save_file

from vanilla_transformer import bundled_model_path
from vanilla_transformer.hub.card import model_card, write_card
from vanilla_transformer.loading import load_model

CREDIT = """The model that ships with vanilla-transformer. It was trained on everyday French-English sentences by the
contributors of [Tatoeba](https://tatoeba.org), licensed under CC BY 2.0,
in the ManyThings export of April 2019."""


def main() -> None:
    run, bundle = Path(sys.argv[1]), Path(bundled_model_path())
    bundle.mkdir(exist_ok=True)
    # The config still says float32, which is what the weights are loaded as.
    weights = {name: tensor.half() for name, tensor in load_file(run / "model.safetensors").items()}
    save_file(weights, bundle / "model.safetensors", {"format": "pt"})
    config = json.loads((run / "config.json").read_bytes())
    del config["auto_map"]  # the code is the package around it
    (bundle / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    for name in ("generation_config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(run / name, bundle)
    write_card(bundle, model_card(load_model(bundle)[0], origin=CREDIT))


if __name__ == "__main__":
    main()
