"""The cache folder, checked downloads, and files that appear whole or not at all."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from huggingface_hub import cached_assets_path
from tqdm.auto import tqdm


def cache_folder(name: str) -> Path:
    """A folder in the Hugging Face assets cache, which `HF_HOME` or `HF_ASSETS_CACHE` moves."""
    return cached_assets_path("empathetic", subfolder=name)


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to write a file or folder to. It takes the name `target` only if the block succeeds."""
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".partial-") as folder:
        partial = Path(folder) / target.name
        yield partial
        if target.is_file():
            shutil.copymode(target, partial)
        partial.replace(target)


def check_target(target: Path, inputs: Iterable[str | None]) -> None:
    """Refuses, before any work, an output that can't be written or that would replace an input."""
    if target.is_dir() or not target.parent.is_dir():
        raise FileNotFoundError(f"Can't write {target}: it must be a file, in a folder that exists.")
    for name in filter(None, inputs):
        source = Path("/dev/stdin" if name == "-" else name).expanduser()
        if (
            target.exists()
            and source.exists()
            and (target.samefile(source) or source.resolve() in target.resolve().parents)
        ):
            raise FileExistsError(f"{target} is an input, and would be overwritten. Choose another name.")


def download(url: str, sha256: str, target: Path) -> None:
    """Fetches `url` to `target`, which appears only once its checksum is right."""
    with staged(target) as partial:
        try:
            with urlopen(url, timeout=60) as response, partial.open("wb") as file:
                with tqdm.wrapattr(response, "read", response.length, desc=target.name, disable=None) as source:
                    shutil.copyfileobj(source, file)
                if response.length:
                    raise ConnectionError("the connection closed early")
        except (OSError, HTTPException) as error:
            raise OSError(
                f"Could not download {url}: {error}. To work offline, put the corpora in a folder "
                "and name it in EMPATHETIC_DATA."
            ) from error
        found = hashlib.sha256(partial.read_bytes()).hexdigest()
        if found != sha256:
            raise OSError(f"Wrong checksum for {url}: its SHA-256 is {found}, not {sha256}. Nothing was kept.")


def local_corpus(name: str, files: list[str]) -> Path | None:
    """The corpus's folder under `EMPATHETIC_DATA`, or None where that is not set."""
    if not (root := os.environ.get("EMPATHETIC_DATA")):
        return None
    folder = Path(root).expanduser() / name
    for file in files:
        if not (folder / file).is_file():
            raise FileNotFoundError(f"EMPATHETIC_DATA is set, but {folder / file} is missing. Unset it to download.")
    return folder
