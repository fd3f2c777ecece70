"""What is written can be read by others, and a write that fails names its file."""

import json
import os
import stat

from processes import Python, only_on_linux
from toy_runs import train_arguments
from toys import FRENCH_MODEL, word_pairs, write_tsv

WITH_LITTLE_ROOM = """import json, resource, signal, sys
from commands import run_command
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
sys.dont_write_bytecode = True
resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))
print(json.dumps([run_command(*arguments).err.splitlines()[-1] for arguments in json.loads(sys.argv[1])]))
"""
TO_A_FULL_DISK = """import sys
sys.stdout = open("/dev/full", "w")
from vanilla_transformer.cli.main import main
main()
"""
pytestmark = only_on_linux


def test_weights_have_the_mode_of_their_neighbours(tmp_path, command):
    before = os.umask(0o022)
    try:
        command(*train_arguments(tmp_path, max_steps=1))
        command("export", tmp_path / "run", "--to", "marian", "--output", tmp_path / "marian")
    finally:
        os.umask(before)
    assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*.safetensors")] == [0o644] * 4


def test_each_command_names_what_it_could_not_write_and_leaves_no_part_of_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tsv(tmp_path / "c.tsv", word_pairs(20))
    (tmp_path / "in.txt").write_text("Merci.\n" * 400)
    commands = {
        "out.txt": ["translate", FRENCH_MODEL, "--input", "in.txt"],
        "a.html": ["attention", FRENCH_MODEL, "--text", "Merci."],
        "words": ["tokenizer", "--train", "c.tsv", "--source-lang", "en", "--target-lang", "de"],
        "marian": ["export", FRENCH_MODEL, "--to", "marian"],
        "ct2": ["export", FRENCH_MODEL, "--to", "ctranslate2"],
    }
    listed = [[*arguments, "--output", name] for name, arguments in commands.items()]
    printed, _ = Python("-c", WITH_LITTLE_ROOM, json.dumps(listed)).finished()
    assert json.loads(printed) == [f"Error: {name}: File too large." for name in commands]
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {"c.tsv", "in.txt"}


def test_standard_output_is_named_too(tmp_path):
    arguments = "corpus", write_tsv(tmp_path / "c.tsv", word_pairs(3)), "--source-lang", "en", "--target-lang", "de"
    _, said = Python("-c", TO_A_FULL_DISK, *arguments).finished(succeeds=False)
    assert said == "Error: standard output: No space left on device.\n"
