"""Writes a model's card from what is known about it. It holds no sentence of the corpus and no local path."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from ..io.directions import directions_of, tags_for
from ..io.languages import base_language
from ..io.storage import replace_text
from ..model.translation_model import TranslationModel
from .folders import is_hub_id
from .loading import weights_digest
from .own_code import OwnCode, own_code

CARD_FILE = "README.md"
# The last line says which weights the card describes, and shows whether anyone has edited it.
_SEAL = re.compile(r"(.*\n)<!-- Written by vanilla-transformer for weights (\w+); text (\w+) -->\s*", re.DOTALL)
_EXAMPLE_MODEL = re.compile(r'^model = ".*"  # a Hub id or a folder$', re.MULTILINE)
_METRICS = (("bleu", "BLEU", "signature"), ("chrf", "chrF", "chrf_signature"))


@dataclass(frozen=True)
class Training:
    """`scores` are those that the card's example gives, by the name of their direction."""

    corpora: list[str]
    validation_corpus: str | None
    parent: str | None
    pairs: int
    updates: int
    weights: str
    recipe: dict[str, Any]
    scores: dict[str, dict[str, Any]]
    embeddings: Sequence[str] = ()
    teacher: str | None = None


def public_name(name: str) -> str:
    """A Hub id as it is; of a local path, only the last part."""
    return name if is_hub_id(name.split(":")[0]) else Path(name).resolve().name


def as_code(text: object) -> str:
    """Markdown that shows a user's text as it is."""
    line = " ".join(str(text).split())
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}"


def _metadata(languages: list[str], training: Training | None) -> ModelCardData:
    # The Hub refuses a card whose languages are not ISO 639 codes.
    codes = [base_language(language) for language in languages]
    results = (
        [
            EvalResult(
                task_type="translation",
                dataset_type="validation",
                dataset_name=training.validation_corpus or "held out from the training corpus",
                dataset_split="validation",
                dataset_config=direction if len(training.scores) > 1 else None,
                metric_type=metric,
                metric_name=name,
                metric_value=round(scores[metric], 2),
                metric_args={"signature": scores[signature]},
            )
            for direction, scores in training.scores.items()
            for metric, name, signature in _METRICS
        ]
        if training
        else []
    )
    return ModelCardData(
        language=[code for code in dict.fromkeys(codes) if re.fullmatch("[a-z]{2,3}", code)] or None,
        library_name="transformers",
        pipeline_tag="translation",
        tags=["translation", "vanilla-transformer"],
        model_name="-".join(["vanilla-transformer", *languages]) if results else None,
        eval_results=results or None,
    )


def _training_section(training: Training) -> str:
    corpora, sentences = (
        ", ".join(map(as_code, training.corpora)),
        sum(own["sentences"] for own in training.scores.values()),
    )
    scores = "\n".join(
        f"- {f'{as_code(direction)}: ' * (len(training.scores) > 1)}{name} {own[metric]:.2f}, `{own[signature]}`"
        for direction, own in training.scores.items()
        for metric, name, signature in _METRICS
    )
    source = as_code(training.validation_corpus) if training.validation_corpus else "the same data"
    recipe = "\n".join(f"{name} = {json.dumps(value)}" for name, value in training.recipe.items() if value is not None)
    parent = f"Fine-tuned from {as_code(training.parent)}, whose licence applies.\n" if training.parent else ""
    if training.embeddings:
        parent = f"The embeddings began as {', '.join(map(as_code, training.embeddings))}, whose licence applies.\n"
    if training.teacher:
        parent = f"Distilled from {as_code(training.teacher)}, whose licence applies.\n"
    return f"""## Training

{parent}The last run made {training.updates:,} updates on {training.pairs:,} pairs from {corpora}.
The weights are {training.weights}. The recipe, for `vanilla-transformer train --config`:

```toml
preset = "base"  # every setting follows
{recipe}
```

## Scores

These are the scores of the pipeline that is saved with the model, as it runs without the package.
They are for the {sentences:,} validation pairs from {source}.
Training may have used these pairs to choose the weights, so a test set can score lower.

{scores}"""


def _use_section(code: OwnCode | None, choice: str) -> str:
    """`choice` is the argument that picks a target language, if the model needs one."""
    if code and code.obstacle:
        return f"""This model is a {as_code(code.name)}, and its code could not be saved: {as_code(code.obstacle)}.
Build it in Python as it was built for training, and give it to `vanilla_transformer.Translator`."""
    advice = "After `import vanilla_transformer`, leave out `trust_remote_code`: no code from here is then run."
    if code:
        advice = "This model has code of its own, and so always needs `trust_remote_code`."
    return f"""```python
from transformers import pipeline

model = "."  # a Hub id or a folder
translate = pipeline("translation", model=model, trust_remote_code=True)
print(translate("Put some text in the source language here."{choice}))
```

{advice}"""


def model_card(model: TranslationModel, training: Training | None = None, origin: str | None = None) -> str:
    """`origin` is Markdown that says where weights came from that we did not train."""
    config = model.config
    directions = [direction for direction in directions_of(config) if all(direction)]
    languages = list(dict.fromkeys(language for direction in directions for language in direction))
    title = ", ".join(" to ".join(map(as_code, direction)) for direction in directions)
    choice = f", tgt_lang={json.dumps(directions[0][1])}" if tags_for(directions) else ""
    unknown = "The data and the scores of these weights were not recorded."
    history = _training_section(training) if training else f"## Origin\n\n{origin or unknown}"
    card = ModelCard(f"""---
{_metadata(languages, training).to_yaml()}
---

# Translation model{title and f": {title}"}

{config.description}, with {config.encoder_layers}+{config.decoder_layers} layers of
width {getattr(config, "d_hidden", config.d_model)} and {model.num_parameters():,} parameters.

## Use

{_use_section(own_code(model), choice)}

{history}

## Limits

The pipeline translates plain text, sentence by sentence. With the `vanilla_transformer` package imported, it also
checks numbers, and keeps placeholders, markup and addresses intact.

The model knows only the kind of text that it was trained on and repeats that text's biases. It can drop or invent
words, so check its output before relying on it.
""")
    return _sealed(card.content, weights_digest(model)[:16])


def _text_digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:16]


def _sealed(text: str, weights: str) -> str:
    return f"{text}<!-- Written by vanilla-transformer for weights {weights}; text {_text_digest(text)} -->\n"


def described_weights(card: str) -> str | None:
    """The start of the weights' digest if the card is as we wrote it; None for a user's own card."""
    seal = _SEAL.fullmatch(card)
    return seal[2] if seal and seal[3] == _text_digest(seal[1]) else None


def for_repository(card: str, repo_id: str) -> str:
    """One of our cards, with its example pointing at `repo_id`."""
    seal = _SEAL.fullmatch(card)
    assert seal is not None
    return _sealed(_EXAMPLE_MODEL.sub(f'model = "{repo_id}"  # a Hub id or a folder', seal[1]), seal[2])


def tags_of(card: str) -> list[str]:
    tags = ModelCard(card).data.get("tags") or []
    return [tags] if isinstance(tags, str) else list(tags)


def with_tags(card: str, tags: Sequence[str]) -> str:
    """A card of ours stays ours, so that its scores go when the weights change."""
    if set(tags) <= set(own := tags_of(card)):
        return card
    weights, seal = described_weights(card), _SEAL.fullmatch(card)
    tagged = ModelCard(seal[1] if seal and weights else card)
    tagged.data["tags"] = list(dict.fromkeys([*own, *tags]))
    return _sealed(tagged.content, weights) if weights else tagged.content


def read_card(path: Path) -> str | None:
    return path.read_text("utf-8", errors="surrogateescape") if path.is_file() else None


def write_card(folder: Path, card: str) -> bool:
    """Gives False, and writes nothing, if the folder has a card of the user's own."""
    existing = read_card(folder / CARD_FILE)
    if existing and not described_weights(existing):
        return False
    replace_text(folder / CARD_FILE, card)
    return True
