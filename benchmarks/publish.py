"""Stores a finished run in half precision: python -m benchmarks.publish RUN_FOLDER DESTINATION

The bundled model gets a new card. Any other keeps its own, and gets a curve of BLEU against minutes.
"""

import argparse
import json
import shutil
from pathlib import Path

from matplotlib.figure import Figure
from safetensors.torch import load_file, save_file
from vanilla_training.run.logs import read_events

from vanilla_transformer.hub.card import model_card, write_card
from vanilla_transformer.hub.loading import load_model

CREDIT = """The model that ships with vanilla-transformer. It was trained on text by the contributors of
[Tatoeba](https://tatoeba.org) (CC BY 2.0), the European Parliament (Europarl; Koehn, 2005), the authors and French
translators of Python's documentation (PSF licence, CC0), of Django, Wagtail, Sphinx and JupyterLab (BSD), and CLDR
(Unicode licence); on model-written phrases; and on English from MedQuAD (Ben Abacha and Demner-Fushman, 2019; CC BY
4.0), Wikipedia through WikiSplit (Botha et al., 2018; CC BY-SA 4.0) and The World Factbook (public domain), which
`google-t5/t5-small` translated.

The copy inside the package has no code beside it, so `import vanilla_transformer` first, or save it elsewhere."""


def bleu_by_minute(run: Path) -> dict[float, float]:
    events = read_events(run)
    minutes = {event["step"]: event["seconds"] / 60 for event in events if "seconds" in event}
    return {minutes[e["step"]]: e["valid_bleu"] for e in events if "valid_bleu" in e and e["step"] in minutes}


def draw_bleu_by_minute(run: Path, path: Path) -> None:
    points = bleu_by_minute(run)
    axes = Figure((6, 3.4), layout="constrained").subplots()
    axes.plot(list(points), list(points.values()), marker="o", markersize=4)
    axes.set(xlabel="minutes of training", ylabel="validation sacreBLEU (greedy)", xlim=(0, None))
    axes.grid(alpha=0.3)
    axes.figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("destination", type=Path)
    parser.add_argument("--bundled", action="store_true", help="The destination is inside the package.")
    arguments = parser.parse_args()
    run, destination = arguments.run, arguments.destination
    destination.mkdir(exist_ok=True)
    # The config still says float32, which is what the weights are loaded as.
    weights = {name: tensor.half() for name, tensor in load_file(run / "model.safetensors").items()}
    save_file(weights, destination / "model.safetensors", {"format": "pt"})
    config = json.loads((run / "config.json").read_bytes())
    del config["auto_map"]  # the code is this repository's
    (destination / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    for name in ("generation_config.json", "tokenizer.json", "tokenizer_config.json"):
        shutil.copy(run / name, destination)
    if arguments.bundled:
        write_card(destination, model_card(load_model(destination)[0], origin=CREDIT))
    else:
        draw_bleu_by_minute(run, destination / "curve.png")


if __name__ == "__main__":
    main()
