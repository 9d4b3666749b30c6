"""Uploading a saved model in one commit, with an error that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import CommitInfo, CommitOperationAdd, HfApi, get_token
from huggingface_hub.errors import HfHubHTTPError

from .companions import CARD, RECORD, card_of

CAUSES = {
    401: "the Hub refused the token. Run `hf auth login` with a token that can write",
    403: "the token may not write there. The name may belong to someone else",
    409: "the name is taken",
}


def require_token(token: str | bool | None) -> None:
    if not isinstance(token, str) and not get_token():
        raise OSError("Pushing needs a token. Run `hf auth login`, or set HF_TOKEN.")


@contextmanager
def explained(repo_id: str) -> Iterator[None]:
    try:
        yield
    except HfHubHTTPError as error:
        status = error.response.status_code
        cause = CAUSES.get(
            status, f"the Hub answered {status} ({error.server_message or 'no reason given'}). Push again"
        )
        raise OSError(f"Could not push to {repo_id}: {cause}.") from error
    except Exception as error:
        # The client's connection errors are those of whichever HTTP library it is built on.
        if not any(kind.__name__ == "TransportError" for kind in type(error).__mro__):
            raise
        raise OSError(f"Could not push to {repo_id}: the connection failed ({error}). Push again.") from error


def upload(
    folder: Path,
    repo_id: str,
    model: Any,
    *,
    private: bool | None = None,
    token: str | bool | None = None,
    commit_message: str | None = None,
    commit_description: str | None = None,
    revision: str | None = None,
    create_pr: bool = False,
    overwrite: bool = False,
) -> CommitInfo:
    """Uploads `folder`, where `model` has just been saved. Only `overwrite` writes over another kind of repository."""
    require_token(token)
    api = HfApi(token=token)
    with explained(repo_id):
        repo_id = api.create_repo(repo_id, private=private is not False, exist_ok=True).repo_id
        held = set(api.list_repo_files(repo_id)) - {".gitattributes", CARD}
        if held and RECORD not in held and not (overwrite or create_pr):
            raise FileExistsError(
                f"Could not push to {repo_id}: the name is taken by a repository that holds something else. "
                "Choose another, or give --overwrite."
            )
        if revision and not revision.startswith("refs/pr"):
            api.create_branch(repo_id, branch=revision, exist_ok=True)
        (folder / CARD).write_bytes(card_of(model, repo_id))
        return api.create_commit(
            repo_id,
            [CommitOperationAdd(path.name, path) for path in sorted(folder.iterdir())],
            commit_message=commit_message or "Upload the model",
            commit_description=commit_description,
            revision=revision,
            create_pr=create_pr,
        )
