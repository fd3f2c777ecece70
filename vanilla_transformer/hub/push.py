"""Uploads a model in one commit. Files are saved afresh to a temporary folder, so nothing else can slip in."""

import contextlib
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi, get_token
from huggingface_hub.errors import HFValidationError, RemoteEntryNotFoundError, RevisionNotFoundError
from huggingface_hub.utils import validate_repo_id
from transformers import PreTrainedTokenizerBase

from ..errors import UserError
from ..io.storage import naming_failures
from ..model.translation_model import TranslationModel
from .card import CARD_FILE, described_weights, for_repository, model_card, read_card, tags_of, with_tags
from .loading import load_tokenizer, weights_digest

Token = str | bool | None
ONNX_FILES = ("onnx/encoder_model.onnx", "onnx/decoder_model_merged.onnx")


@contextlib.contextmanager
def _explaining(repo_id: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # the Hub client passes on its HTTP library's errors, which differ between versions
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = str(error).strip().partition("\n")[0]
        if status == 401:
            reason = "the Hub does not accept your token; run `hf auth login`."
        elif status == 403:
            reason = "your token has no permission to write there; use a write token, and your own namespace."
        elif status is None and (isinstance(error, ConnectionError) or type(error).__module__.startswith("httpx")):
            reason = f"the Hub cannot be reached ({reason}); check the network."
        raise UserError(f"Cannot push to {repo_id}: {reason} The local model is unchanged.") from error


def require_access(repo_id: str, private: bool | None, token: Token = None, create_pr: bool = False) -> str:
    """Creates the repository if it is new, and gives its full id."""
    try:
        validate_repo_id(repo_id)
    except HFValidationError:
        raise UserError(f"{repo_id!r} is not a Hub id such as owner/name.") from None
    if not isinstance(token, str) and not get_token():
        raise UserError(f"Cannot push to {repo_id}: there is no token. Run `hf auth login`, or set HF_TOKEN.")
    api = HfApi(token=token)
    with _explaining(repo_id):
        repo_id = api.create_repo(repo_id, private=private or None, exist_ok=True).repo_id
        if private and not api.model_info(repo_id).private:
            raise UserError(
                f"{repo_id} exists and is public, so nothing was uploaded. Make it private on the Hub first."
            )
        # create_repo passes over a 403 if the repository exists. This asks how a file would go up, and sends none.
        api.preupload_lfs_files(repo_id, [CommitOperationAdd(CARD_FILE, b"-")], create_pr=create_pr)
    return repo_id


def _remote_card(api: HfApi, repo_id: str, revision: str | None) -> str | None:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(RemoteEntryNotFoundError, RevisionNotFoundError):
        return read_card(Path(api.hf_hub_download(repo_id, CARD_FILE, revision=revision, cache_dir=folder)))
    return None


def _describes(card: str | None, digest: str) -> bool:
    """Whether we wrote this card for the weights that have this digest."""
    described = described_weights(card) if card else None
    return described is not None and digest.startswith(described)


def _card_to_upload(model: TranslationModel, digest: str, repo_id: str, remote: str | None) -> str | None:
    local = read_card(Path(model.name_or_path, CARD_FILE)) if model.name_or_path else None
    if remote and not described_weights(remote):
        if remote != local:
            print(f"{repo_id} has a card that someone wrote or edited, so it is kept as it is.", file=sys.stderr)
        return None
    if local and not described_weights(local):
        return local
    # A card's scores hold only for the weights that it was written for.
    valid = (card for card in (local, remote) if _describes(card, digest))
    return for_repository(next(valid, None) or model_card(model), repo_id)


def _outdated_graphs(api: HfApi, repo_id: str, revision: str | None) -> list[str]:
    """For a push of other weights. The earlier export would go on translating, and with the new tokenizer."""
    outdated = [name for name in ONNX_FILES if api.file_exists(repo_id, name, revision=revision)]
    if outdated:
        print(
            f"This commit removes the earlier ONNX export from {repo_id}; push --onnx adds a new one.", file=sys.stderr
        )
    return outdated


def _own_tokenizer(model: TranslationModel) -> PreTrainedTokenizerBase | None:
    size = model.config.source_vocab_size or model.config.vocab_size
    with contextlib.suppress(OSError, ValueError):
        if model.name_or_path and len(tokenizer := load_tokenizer(model.name_or_path)) == size:
            return tokenizer
    print("No tokenizer is known for this model; upload yours with tokenizer.push_to_hub().", file=sys.stderr)
    return None


def push_model(
    model: TranslationModel,
    repo_id: str,
    *,
    tokenizer: PreTrainedTokenizerBase | None = None,
    commit_message: str | None = None,
    commit_description: str | None = None,
    private: bool | None = None,
    token: Token = None,
    revision: str | None = None,
    create_pr: bool = False,
    max_shard_size: int | str | None = "50GB",
    tags: str | list[str] | None = None,
    graphs: Mapping[str, bytes] | None = None,
) -> str:
    """Takes the arguments of transformers' `push_to_hub`, and the ONNX `graphs` by path. Gives the commit's address."""
    repo_id, api = require_access(repo_id, private, token, create_pr), HfApi(token=token)
    tokenizer = _own_tokenizer(model) if tokenizer is None else tokenizer
    with tempfile.TemporaryDirectory() as folder, _explaining(repo_id), naming_failures(folder):
        model.save_pretrained(folder, max_shard_size=max_shard_size)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
        if revision and not revision.startswith("refs/pr") and not api.revision_exists(repo_id, revision):
            api.create_branch(repo_id, branch=revision)
        remote, digest = _remote_card(api, repo_id, revision), weights_digest(model)
        card = _card_to_upload(model, digest, repo_id, remote)
        tags = [*([tags] if isinstance(tags, str) else tags or ()), *(model.model_tags or ())]
        if tags := (tags_of(remote) if card and remote and described_weights(remote) else []) + tags:
            card = with_tags(card or remote or "", tags)
        if card:
            Path(folder, CARD_FILE).write_text(card, encoding="utf-8", errors="surrogateescape")
        files: dict[str, Path | bytes] = {path.name: path for path in sorted(Path(folder).iterdir())}
        files |= graphs or {}
        outdated = [] if graphs or _describes(remote, digest) else _outdated_graphs(api, repo_id, revision)
        return api.create_commit(  # unlike upload_folder, it can open a pull request against a branch
            repo_id,
            [*(CommitOperationAdd(*file) for file in files.items()), *map(CommitOperationDelete, outdated)],
            commit_message=commit_message or "Upload model",
            commit_description=commit_description,
            revision=revision,
            create_pr=create_pr,
        )
