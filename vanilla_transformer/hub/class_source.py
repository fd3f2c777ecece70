"""Writes a user's classes as one module, with all that they use and nothing else of the script that defines them.

That script may start a training run when it is imported, or hold a token, so it is never copied whole.
"""

import ast
import builtins
import functools
import inspect
import math
import symtable
import sys
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import TypeGuard

MODEL_PACKAGE = "vanilla_transformer.model"
_LIBRARIES = {"torch", "transformers", "vanilla_transformer", "vanilla_training", *sys.stdlib_module_names}
Definition = type | FunctionType


class CannotSave(Exception):
    """Its message is the reason, as a clause."""


def is_library(module_name: str | None) -> bool:
    if module_name == "__main__":
        return False
    if (module_name or "builtins").partition(".")[0] in _LIBRARIES:
        return True
    folders = Path(getattr(sys.modules.get(module_name or ""), "__file__", None) or "").parts
    return "site-packages" in folders or "dist-packages" in folders


@functools.cache
def _lines(definition: Definition) -> tuple[list[str], int]:
    """They are read once, since the file may be edited while a run goes on."""
    try:
        return inspect.getsourcelines(definition)
    except (OSError, TypeError, SyntaxError):
        raise CannotSave(f"{definition.__name__} is not defined in a file, as happens in a notebook") from None


def _functions(definition: Definition) -> list[FunctionType]:
    """Those of its methods that the user wrote, or the function itself."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    found = [inspect.unwrap(getattr(member, "fget", member)) for member in members]
    written = (one for one in found if isinstance(one, FunctionType) and not one.__code__.co_filename.startswith("<"))
    return [one for one in written if one.__module__ == definition.__module__ or not is_library(one.__module__)]


def _source(definition: Definition) -> str:
    lines, first = _lines(definition)
    source = textwrap.dedent("".join(lines))
    is_in_place = all(first <= one.__code__.co_firstlineno < first + len(lines) for one in _functions(definition))
    if not is_in_place or not source.startswith(("class ", "def ", "@")):
        raise CannotSave(f"{definition.__name__} is not as it stands in its file")
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", None) or node.names[0].name
            if getattr(node, "level", 0) or not is_library(module) or module.startswith("vanilla_transformer"):
                raise CannotSave(
                    f"{definition.__name__} imports {module} inside itself, and not at the top of its file"
                )
    return source


def _attributes_set_later(kind: type, source: str) -> Iterator[tuple[str, object]]:
    """A sweep may set `MyModel.depth = 3` from outside the class. A value that the class works out counts too."""
    body = getattr(ast.parse(source).body[0], "body", [])
    written = {getattr(line, "name", ast.unparse(line)) for line in body}
    for name, value in vars(kind).items():
        is_inherited = any(getattr(base, name, None) is value for base in kind.__bases__)
        is_written = name in written or f"{name} = {value!r}" in written
        is_assigned = any(line.startswith((f"{name} =", f"{name}:")) for line in written)
        if not (name.startswith("_") or is_written or (is_inherited and not is_assigned)):
            yield name, value


def _outer_names(table: symtable.SymbolTable) -> Iterator[str]:
    for symbol in table.get_symbols():
        if symbol.is_referenced() and symbol.is_global():
            yield symbol.get_name()
    for child in table.get_children():
        yield from _outer_names(child)


def _scope(definition: Definition) -> dict[str, object]:
    """What the names in it mean. One that is defined inside a function also sees that function's names."""
    scope = {base.__name__: base for base in getattr(definition, "__bases__", ())}
    scope |= vars(sys.modules[definition.__module__])
    for function in _functions(definition):
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        scope |= {name: cell.cell_contents for name, cell in cells}
    return scope


def _require_same_defaults(definition: Definition, source: str, scope: dict[str, object]) -> None:
    """A default was worked out when its function was defined, and the name in it may since have got another value."""
    defaults = [id(value) for function in _functions(definition) for value in function.__defaults__ or ()]
    for node in ast.walk(ast.parse(source)):
        for name in (one.id for one in getattr(node, "defaults", ()) if isinstance(one, ast.Name)):
            if name in scope and id(scope[name]) not in defaults:
                raise CannotSave(f"{name} has changed since {definition.__name__} took it as a default")


def _import_of(name: str, value: object) -> str:
    """The model's own files are saved beside the module, and so are imported from there."""
    if isinstance(value, ModuleType) and is_library(value.__name__):
        package, _, last = value.__name__.rpartition(".")
        if package == MODEL_PACKAGE:  # transformers' loader fetches only the files that are named as in the first line
            return f"from .{last} import __doc__ as _\nfrom . import {last} as {name}"
        return f"import {name}" if name == value.__name__ else f"import {value.__name__} as {name}"
    home = getattr(value, "__module__", None) or ""
    ours = sorted(module for module in sys.modules if module.startswith(f"{MODEL_PACKAGE}."))
    for module in [home] * is_library(home) + ours:
        for own_name in (getattr(value, "__name__", name), name):
            if getattr(sys.modules.get(module), own_name, None) is value:
                found = f"from {module.removeprefix(MODEL_PACKAGE)} import {own_name}"
                return found if name == own_name else f"{found} as {name}"
    raise CannotSave(f"it uses {name}, which is not a class, a function, a plain constant or a library")


class ClassSource:
    """`text` is a module that defines or imports the `classes`."""

    def __init__(self, classes: Sequence[type]) -> None:
        self._definitions: list[Definition] = []
        self._values: dict[str, object] = {}
        self._imports: list[str] = []
        self._blocks: list[str] = []
        # The package that has the user's model is theirs, even if they have installed it.
        self._packages = {kind.__module__.partition(".")[0] for kind in classes} - _LIBRARIES
        for kind in classes:
            self._bind(kind.__name__, kind)
        head = "\n".join(["from __future__ import annotations", "", *sorted(self._imports)])
        self.text = "\n\n".join([f"{head}\n", *self._blocks])

    def is_users(self, value: object) -> TypeGuard[Definition]:
        if not isinstance(value, Definition):
            return False
        return value.__module__.partition(".")[0] in self._packages or not is_library(value.__module__)

    def defines(self, value: Definition) -> bool:
        """Also if it is nested in one of the definitions."""
        homes = (one for one in self._definitions if one.__module__ == value.__module__)
        return any(f"{value.__qualname__}.".startswith(f"{one.__qualname__}.") for one in homes)

    def _expression(self, value: object) -> str | None:
        """For a constant, a class or a function, or a collection of those. None for anything else."""
        if type(value) is float and not math.isfinite(value):
            return f'float("{value}")'
        if value is None or type(value) in (bool, int, float, str):
            return repr(value)
        if isinstance(value, tuple | list | dict) and type(value) in (tuple, list, dict):
            items = [self._expression(item) for item in (value.items() if isinstance(value, dict) else value)]
            listed = ", ".join(filter(None, items))
            return f"{type(value).__name__}([{listed}])" if all(items) else None
        if isinstance(value, staticmethod):
            function = self._expression(value.__func__)
            return function and f"staticmethod({function})"
        if not (isinstance(value, type | FunctionType | BuiltinFunctionType) and value.__name__.isidentifier()):
            return None
        self._bind(value.__name__, value)
        return value.__name__

    def _bind(self, name: str, value: object) -> None:
        if name in self._values:
            if self._values[name] is not value:
                raise CannotSave(f"it uses the name {name} for two different things")
            return
        self._values[name] = value
        if self.is_users(value) and name == value.__name__:
            self._define(value)
            return
        expression = self._expression(value) if self.is_users(value) or not callable(value) else None
        if expression:
            self._blocks.append(f"{name} = {expression}\n")
        else:
            self._imports.append(_import_of(name, value))

    def _define(self, definition: Definition) -> None:
        source, scope = _source(definition), _scope(inspect.unwrap(definition))
        _require_same_defaults(definition, source, scope)
        for name in dict.fromkeys(_outer_names(symtable.symtable(source, "", "exec"))):
            if name in scope and not name.startswith("__"):
                self._bind(name, scope[name])
            elif not hasattr(builtins, name) and not name.startswith("__") and "annotations" not in scope:
                raise CannotSave(f"{definition.__name__} uses {name}, which only the function around it had")
        self._definitions.append(definition)
        self._blocks.append(source)
        for name, value in _attributes_set_later(definition, source) if isinstance(definition, type) else ():
            if expression := self._expression(value):
                self._blocks.append(f"{definition.__name__}.{name} = {expression}\n")
