"""What differs on Windows and on ARM, simulated."""

import io
import platform
import shlex

import pytest
from toy_runs import train_arguments
from toys import FRENCH_MODEL


class Keyboard(io.BytesIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("system", "keys"), [("Windows", "Ctrl-Z and Enter"), ("Darwin", "Ctrl-D")])
def test_the_hints_are_those_of_the_system(system, keys, tmp_path, command, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: system)
    hint = shlex.split(command(*train_arguments(tmp_path, "my run", max_steps=1)).out.splitlines()[-1])
    assert hint[0] == ("vanilla-transformer" if system == "Windows" else "printf")
    typed = command(*hint[hint.index("translate") :], stdin=Keyboard(b"red dog.\r\n"))
    assert f"end with {keys}." in typed.err and typed.out.count("\n") == 1


@pytest.mark.parametrize("machine", ["aarch64", "arm64"])
def test_int8_is_refused_on_arm_whatever_engine_torch_names(machine, refusal, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert "int8 needs an x86 CPU" in refusal("translate", FRENCH_MODEL, "--precision", "int8", stdin=b"Oui.")
