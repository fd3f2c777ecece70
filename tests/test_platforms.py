"""What differs on Windows and on ARM, simulated."""

import io
import platform
import shlex

import pytest
from toy_runs import train_arguments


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
