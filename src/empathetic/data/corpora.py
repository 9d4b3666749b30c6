"""EmpatheticDialogues and EmpatheticIntents, as `datasets` objects."""

import tarfile
from pathlib import Path

lazy from datasets import Dataset, DatasetDict

from ..models.labels import INTENTS
from .storage import cache_folder, download, local_corpus, staged

SPLITS = {"train": "train", "validation": "valid", "test": "test"}
DIALOGUES_URL = "https://dl.fbaipublicfiles.com/parlai/empatheticdialogues/empatheticdialogues.tar.gz"
DIALOGUES_SHA256 = "56f234d77b7dd1f005fd365bb17769cfe346c3c84295b69bc069c8ccb83be03d"
INTENTS_URL = (
    "https://raw.githubusercontent.com/anuradha1992/EmpatheticIntents/"
    "0f7e51ac3796d5cd595c688489de2fea22c75041/datasets/train_data"
)
INTENTS_SHA256 = {
    "train.txt": "a8ed34243639d3774b7141517fa53e76dd990200ba8ac9ef866f58e71de29959",
    "valid.txt": "4a7331edd43ce0fab7fcb5fb001c27d07b90e5c9e1cbd40daf39602bcf0f9b37",
    "test.txt": "f36d824c067ac6bc742f59aef2ce0455c14c31d7f05f45b1c7dd5f90f19d9068",
}
FIRST_INTENT = 32  # labels 0 to 31 are emotions


def dialogues_folder() -> Path:
    files = [f"{name}.csv" for name in SPLITS.values()]
    if folder := local_corpus("empatheticdialogues", files):
        return folder
    folder = cache_folder("corpora") / "empatheticdialogues"
    if not folder.exists():
        with staged(folder) as partial:
            archive = partial.with_suffix(".tar.gz")
            download(DIALOGUES_URL, DIALOGUES_SHA256, archive)
            with tarfile.open(archive) as tar:
                tar.extractall(partial.parent, [tar.getmember(f"{folder.name}/{file}") for file in files])
    return folder


def intents_folder() -> Path:
    if folder := local_corpus("empatheticintents", list(INTENTS_SHA256)):
        return folder
    folder = cache_folder("empatheticintents")
    for file, sha256 in INTENTS_SHA256.items():
        if not (folder / file).exists():
            download(f"{INTENTS_URL}/{file}", sha256, folder / file)
    return folder


def read_intents(path: Path) -> Dataset:
    rows = []
    for number, line in enumerate(path.read_text(encoding="utf-8").split("\n"), 1):
        if not line.strip():
            continue
        label, separator, text = line.partition("<SEP>")
        if not separator or not label.strip().isdecimal() or int(label) >= FIRST_INTENT + len(INTENTS):
            raise ValueError(f"{path}, line {number}: expected 'LABEL <SEP> text', with a label from 0 to 40.")
        if int(label) >= FIRST_INTENT:
            rows.append({"reply": text.strip(), "intent": INTENTS[int(label) - FIRST_INTENT]})
    return Dataset.from_list(rows)


def load_intents() -> DatasetDict:
    """EmpatheticIntents (Welivita and Pu, 2020): sentences, in `reply`, and the `intent` of each."""
    folder = intents_folder()
    return DatasetDict({split: read_intents(folder / f"{name}.txt") for split, name in SPLITS.items()})
