"""Importing the package is quick, and registers the model whichever import comes first."""

import subprocess
import sys

REGISTERED = """
from transformers import AutoConfig, pipelines
assert "translation" in pipelines.PIPELINE_REGISTRY.get_supported_tasks()
assert type(AutoConfig.for_model("vanilla-rnn")).__name__ == "RecurrentConfig"
from vanilla_transformer.model.translation_model import TranslationModel
assert type(TranslationModel.runner).__name__ == "FastRunner"
"""
# Forking after torch is loaded spares each order that import.
EACH_IN_A_CHILD = """import os, sys, torch._dynamo, torch.distributed.tensor
for code in sys.argv[1:]:
    if not os.fork():
        exec(code, {})
        os._exit(0)
    assert not os.wait()[1], code
"""


def test_the_package_and_the_help_import_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "vanilla_transformer", "train", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--max-minutes" in result.stdout and "typer" in result.stderr
    assert not any(name in result.stderr for name in ("torch", "numpy", " transformers"))


def test_every_order_of_imports_registers():
    orders = [
        "import sys, vanilla_transformer; assert 'transformers' not in sys.modules",
        "import transformers, vanilla_transformer",
        *(
            f"import vanilla_transformer.{name}"
            for name in ("pipeline", "speed.swap", "translator", "model.modeling_vanilla")
        ),
    ]
    subprocess.run([sys.executable, "-c", EACH_IN_A_CHILD, *(order + REGISTERED for order in orders)], check=True)
