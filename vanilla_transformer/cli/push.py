from typing import Annotated

import typer

from ..errors import UserError
from .options import Private, TrustRemoteCode, wants_int8


def push(
    model: Annotated[str, typer.Argument(help="A folder or a Hub id.")],
    repo_id: Annotated[str, typer.Argument(help="Where it goes on the Hub: owner/name.")],
    private: Private = False,
    onnx: Annotated[bool, typer.Option("--onnx", help="Also upload an ONNX export, in onnx/.")] = False,
    precision: Annotated[str, typer.Option(metavar="fp32|int8", help="Of the ONNX export.")] = "fp32",
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Upload a model's weights, tokenizer, code and card to the Hub. Checkpoints stay here."""
    int8 = wants_int8(precision)
    if int8 and not onnx:
        raise UserError("--precision is for the ONNX export; add --onnx.")
    from ..convert.limits import plain_transformer
    from ..convert.onnx import graph_files
    from ..hub.loading import load_model
    from ..hub.push import push_model
    from ..spelling.guess import give_rules

    network, tokenizer = load_model(model, trust_remote_code=trust_remote_code)
    give_rules(tokenizer, network.config)
    graphs = graph_files(plain_transformer(network, model, "onnx"), tokenizer, int8) if onnx else None
    print(f"Uploaded: {push_model(network, repo_id, tokenizer=tokenizer, private=private, graphs=graphs)}")
