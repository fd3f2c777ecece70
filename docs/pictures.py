"""Draws the pictures of the README and of docs/architecture.md.

python docs/pictures.py ENGLISH_GERMAN_MODEL
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

from vanilla_transformer import Translator, bundled_model_path
from vanilla_transformer.model.modeling_vanilla import sinusoids

DOCS = Path(__file__).parent
FRENCH = "Ma sœur a acheté une voiture rouge."
ANIMAL = "The animal did not cross the road because it was too {}."


def positions() -> None:
    axes = Figure((6.5, 2.6), layout="constrained").subplots()
    axes.figure.colorbar(axes.imshow(sinusoids(40, 128), cmap="RdBu", vmin=-1, vmax=1), shrink=0.8)
    axes.set(xlabel="dimension", ylabel="position")
    axes.figure.savefig(DOCS / "positions.png", dpi=110)


def bundled_attention() -> None:
    maps = Translator.from_pretrained(bundled_model_path()).attention(FRENCH)
    maps.save(DOCS / "attention.png", layer=3)
    figure = Figure((10, 3.3), layout="constrained")
    for head, axes in enumerate(figure.subplots(1, 4, sharey=True)):
        axes.imshow(maps.encoder.weights[2, head], cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(maps.encoder.keys)), maps.encoder.keys, rotation=90)
        axes.set_yticks(range(len(maps.encoder.queries)), maps.encoder.queries)
        axes.set_title(f"layer 3, head {head + 1}", fontsize=10)
    figure.savefig(DOCS / "heads.png", dpi=100)


def what_it_refers_to(model: str) -> None:
    translator = Translator.from_pretrained(model)
    figure = Figure((9.5, 4.6), layout="constrained")
    for axes, ending in zip(figure.subplots(1, 2, sharey=True), ("tired", "wide"), strict=True):
        maps = translator.attention(ANIMAL.format(ending))
        words, _, weights = maps.encoder
        layers, heads = weights.shape[:2]
        from_it = weights[:, :, words.index("it")].reshape(layers * heads, -1)
        picture = axes.imshow(from_it, cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_xticks(range(len(words)), words, rotation=90)
        axes.set_yticks(
            range(len(from_it)), [f"layer {i // heads + 1}, head {i % heads + 1}" for i in range(len(from_it))]
        )
        axes.set_title(f'What "it" looks at: too {ending}', fontsize=10)
    figure.colorbar(picture, label="weight")
    figure.savefig(DOCS / "it.png", dpi=100)


if __name__ == "__main__":
    positions()
    bundled_attention()
    what_it_refers_to(sys.argv[1])
