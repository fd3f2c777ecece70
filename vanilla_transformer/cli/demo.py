from pathlib import Path
from typing import Annotated

import typer

from ..bundled import SAMPLE_CORPUS, bundled_model_path

_EVERYDAY = ["Je suis étudiant.", "Il pleut. Je reste ici.", "Pouvez-vous me dire où est la gare ?"]
# The sample corpus is about software. It has these terms, but none of these sentences.
_SOFTWARE = [
    "Enregistrez le fichier dans un autre dossier.",
    "Je ne trouve pas les paramètres.",
    "Ouvrez un nouvel onglet.",
    "La mise à jour a échoué.",
]
_SETTINGS = {"max_steps": 60, "batch_tokens": 400, "validate_every": 20, "save_every": 20, "peak_learning_rate": 1e-3}


def demo(output: Annotated[Path, typer.Option(metavar="DIR", help="For the new model.")] = Path("runs/demo")) -> None:
    """Translate French with the bundled model, fine-tune it on a small sample, and show the change."""
    from vanilla_training import train

    from ..translator import Translator

    bundled = Translator.from_pretrained(bundled_model_path())
    print("The bundled French-English model:\n")
    for source, translation in zip(_EVERYDAY, bundled.translate(_EVERYDAY), strict=True):
        print(f"  {source}\n    -> {translation}")
    print(f"\nTo learn the words of one program, it is now fine-tuned on {SAMPLE_CORPUS}.\n", flush=True)
    tuned = train(SAMPLE_CORPUS, output, start_from=bundled_model_path(), **_SETTINGS)
    print("\nSentences that are not in the sample, before and after:\n")
    for source, before, after in zip(_SOFTWARE, bundled.translate(_SOFTWARE), tuned.translate(_SOFTWARE), strict=True):
        print(f"  {source}\n    before: {before}\n    after:  {after}")
