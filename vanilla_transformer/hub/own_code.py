"""Saves the code of a model that is not the released one, and keeps every loader from building another in its place.

`architectures` in config.json names the class that saved a folder. Any but our own is in `modeling_custom.py`, if its
code could be saved, and runs only with `trust_remote_code=True`.
"""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from transformers.dynamic_module_utils import get_class_from_dynamic_module

from .. import edits
from ..errors import UserError
from ..model.architectures import MODELS
from ..model.translation_config import CUSTOM_MODULE, TranslationConfig
from ..model.translation_model import TranslationModel
from .class_source import CannotSave, ClassSource
from .later_changes import require_as_built

_HEADER = '"""The code of this model that is not in vanilla-transformer. It was saved with the weights."""\n\n'
_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "revision", "token")


@dataclass(frozen=True)
class OwnCode:
    """`name` goes into `architectures`. Either there is a `source`, or `obstacle` says why there is none."""

    name: str
    source: str | None = None
    obstacle: str | None = None


def _name_of(stock_class: type) -> str:
    mark = edits.architecture_mark()
    return f"{stock_class.__name__}_edited_{mark}" if mark else stock_class.__name__


def own_code(model: TranslationModel) -> OwnCode | None:
    """None for a model that the released code builds."""
    if not isinstance(model, TranslationModel):  # it came with its code, and transformers copies that
        return OwnCode(type(model).__name__, source="")
    kind = next(base for base in type(model).__mro__ if not base.__module__.startswith("torch."))  # as FSDP adds one
    name, stock_names = _name_of(kind) if kind in MODELS else kind.__name__, [one.__name__ for one in MODELS]
    try:
        source = ClassSource([type(model.config), kind])
        require_as_built(model, kind, source)
    except CannotSave as obstacle:
        return OwnCode(f"{name}_changed" if kind.__name__ in stock_names else name, obstacle=str(obstacle))
    if kind in MODELS and name in stock_names:
        return None
    text = _HEADER + source.text
    name = f"{name}_subclass" if name in stock_names else name
    if name != kind.__name__:
        text += f"\n\nclass {name}({kind.__name__}):\n    pass\n"
    if edits.architecture_is_edited():
        text += f"\n\n{name}.can_cache = lambda self: False  # an edited layer may read earlier positions\n"
    return OwnCode(name, text)


def code_checksum(kind: type | None) -> str | None:
    """Of any edit of the architecture, and of the user's class as far as it can be saved. None without either."""
    marks = edits.architecture_mark()
    with contextlib.suppress(CannotSave):
        marks += edits.checksum(ClassSource([kind]).text.encode()) if kind and kind not in MODELS else ""
    return marks or None


def save_code(model: TranslationModel, code: OwnCode | None, folder: Path) -> None:
    """Completes what transformers has saved."""
    custom = folder / f"{CUSTOM_MODULE}.py"
    is_users_file = custom.exists() and not custom.read_bytes().startswith(_HEADER.strip().encode())
    if code:
        model.config.architectures = [code.name]
        model.config.to_json_file(folder / "config.json")
    if code and code.source:
        if is_users_file:
            raise FileExistsError(f"{custom} is in the way of this model's code; save it into another folder.")
        custom.write_text(code.source, encoding="utf-8")
    elif not is_users_file:
        custom.unlink(missing_ok=True)
    for name, source in edits.SOURCES.items():
        if (folder / name).exists() or (code and code.source and name != "__init__.py"):
            (folder / name).write_bytes(source)


def is_saved_by(stock_class: type, config: TranslationConfig) -> bool:
    """An edited model file also runs the weights of the released one: that is what the edit is for."""
    return not config.architectures or config.architectures[0] in (stock_class.__name__, _name_of(stock_class))


def refusal(path: str | os.PathLike, config: TranslationConfig, may_have_code: bool = True) -> UserError:
    name = config.architectures[0]
    if may_have_code and (not os.path.isdir(path) or Path(path, f"{CUSTOM_MODULE}.py").exists()):
        return UserError(
            f"{path} is a {name}, which has code of its own. If you trust that code, run it with "
            "trust_remote_code=True in AutoModel, the pipeline or Translator, or with translate --trust-remote-code. "
            "It cannot be exported, and only its own class can train it further."
        )
    return UserError(
        f"{path} is a {name}, whose code is not saved with it. Load it in Python with from_pretrained of your own "
        "class; or put its weights into the plain model with AutoModel.from_pretrained(..., architectures=None)."
    )


def load_with_own_code(
    path: str | os.PathLike, config: TranslationConfig, *arguments: object, **options: object
) -> object:
    """Takes the arguments of `from_pretrained`. transformers does this by itself where the package is absent."""
    place = {name: options[name] for name in _HUB_OPTIONS if name in options}
    references = f"{CUSTOM_MODULE}.{config.architectures[0]}", getattr(config, "auto_map", {}).get("AutoConfig")
    folder = Path(path, str(options.get("subfolder") or "")) if os.path.isdir(path) else path
    try:
        model_class, config_class = (get_class_from_dynamic_module(one, folder, **place) for one in references)
    except OSError as error:
        raise refusal(path, config, may_have_code=False) from error
    model_class.register_for_auto_class("AutoModelForSeq2SeqLM")  # so that saving it again copies the code
    config_class.register_for_auto_class()
    return model_class.from_pretrained(path, *arguments, config=config_class.from_dict(config.to_dict()), **options)
