from typing import Annotated

import typer

from .options import Private, TrustRemoteCode


def push(
    model: Annotated[str, typer.Argument(help="A folder or a Hub id.")],
    repo_id: Annotated[str, typer.Argument(help="Where it goes on the Hub: owner/name.")],
    private: Private = False,
    trust_remote_code: TrustRemoteCode = False,
) -> None:
    """Upload a model's weights, tokenizer, code and card to the Hub. Checkpoints stay here."""
    from ..hub.push import push_folder

    print(f"Uploaded: {push_folder(model, repo_id, private, trust_remote_code)}")
