"""The GPU tests, the commands, and speed beside the peers. Each step adds to OUTPUT/results.md as it ends."""

import argparse
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

import torch

from ..machine import describe_machine
from .commands import Commands
from .contests import Contests

_TOY = {"vocab_size": 340, "d_model": 16, "d_ff": 16, "num_heads": 1, "encoder_layers": 1, "decoder_layers": 1}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds multi30k/ and wmt14/")
    parser.add_argument("output", type=Path)
    parser.add_argument("--rehearse", action="store_true", help="at a tiny size, on any device")
    arguments = parser.parse_args()
    if not (arguments.rehearse or torch.cuda.is_available()):
        sys.exit("There is no CUDA GPU here.")
    arguments.output.mkdir(parents=True, exist_ok=True)
    toy, failed, started = _TOY if arguments.rehearse else {}, [], time.monotonic()

    with (
        (arguments.output / "results.md").open("w", encoding="utf-8") as results,
        tempfile.TemporaryDirectory() as work,
    ):

        def say(text: str) -> None:
            for file in (results, sys.stdout):
                print(text, end="\n\n", file=file, flush=True)

        def step(title: str, run: Callable[[], str]) -> None:
            try:
                text = run()
            except Exception:  # the other steps are still worth their time
                text = f"FAILED\n\n```\n{traceback.format_exc()}```"
                failed.append(title)
            say(f"## {title} (done at {time.monotonic() - started:.0f} s)\n\n{text}")

        def test_results() -> str:
            log = tests.communicate()[0].strip()
            if tests.returncode:
                raise RuntimeError(log)
            return log.splitlines()[-1]

        say(f"{describe_machine()}; torch {torch.__version__}, transformers {version('transformers')}.")
        pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "tests/test_gpu.py"]
        tests = subprocess.Popen(pytest, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, text=True)
        commands = Commands(arguments.data, Path(work), toy)
        step("Train tiny, kill it and resume", commands.killed_and_resumed)
        step("Train under torchrun", commands.launched)
        step("Tests", test_results)  # nothing is timed until they have ended
        step("The train command with base", commands.base)
        contests = Contests(arguments.data, Path(work), arguments.output / "profile.md", toy)
        step("Training", lambda: contests.training("gradient_checkpointing", "varlen_attention", peers=True))
        step("Decoding base", contests.decoding)
        step("Decoding tiny", lambda: contests.decoding(commands.tiny_model))
        step("Training with the compiler", lambda: contests.training("compile"))
    sys.exit(f"Failed: {', '.join(failed)}." if failed else 0)


if __name__ == "__main__":
    main()
