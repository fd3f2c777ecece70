import functools
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from ..bundled import bundled_model_path
from ..errors import UserError
from .options import Backend, BeamSize, Device, Memories, Precision, TrustRemoteCode


def serve(
    models: Annotated[
        list[str] | None, typer.Argument(metavar="[MODEL]...", help="Left out: the bundled French-English model.")
    ] = None,
    host: Annotated[str, typer.Option(metavar="H", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 takes any that is free.")] = 5000,
    api_key: Annotated[
        str | None, typer.Option(metavar="KEY", envvar="VANILLA_TRANSFORMER_API_KEY", help="Clients must send this.")
    ] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="A site whose pages may call the server, as in https://example.org, or *."),
    ] = None,
    beam_size: BeamSize = None,
    glossary: Annotated[Path | None, typer.Option(metavar="FILE", help="Terms to enforce.")] = None,
    memory: Memories = None,
    precision: Precision = "fp32",
    device: Device = None,
    backend: Backend = None,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Serve models by LibreTranslate's API, with a page to translate in."""
    if api_key is not None and not api_key.strip():
        raise UserError("--api-key is empty; give a key, or leave the flag out.")
    for origin in allow_origin or ():
        if not re.fullmatch(r"\*|[\w-]+://[^/*\s]+/?", origin):
            raise UserError(f"--allow-origin takes a scheme and a host, as in https://example.org, and not {origin}.")
    try:
        from ..server.running import run
    except ModuleNotFoundError as error:
        raise UserError(f"serve needs {error.name}: pip install 'vanilla-transformer[serve]'") from None
    from ..machine.allocator import keep_freed_memory
    from ..translator import Translator

    keep_freed_memory()
    options: dict[str, Any] = {"precision": precision, "device": device, "backend": backend, "beam_size": beam_size}
    options |= {"glossary": glossary, "memory": memory, "trust_remote_code": trust_remote_code}
    load = functools.partial(Translator.from_pretrained, **options)
    run(models or [bundled_model_path()], load, host, port, api_key, allow_origin or [])
