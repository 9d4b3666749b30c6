"""The checkpoints that ship inside the package."""

from pathlib import Path

from ..models.labels import label_id

FOLDER = Path(__file__).parent / "checkpoints"
MODELS = ("emphi", "empdgm", "emphi-base")
RECOGNISER = FOLDER / "recogniser"


def checkpoint(name: str = "emphi") -> str:
    """The folder of a bundled model, for `from_pretrained`."""
    return str(FOLDER / MODELS[label_id(name, MODELS, "bundled model")])


def locate(model: str | Path) -> str:
    """What `from_pretrained` takes for a bundled name, a folder or a Hub id. A bundled name wins: write `./emphi`."""
    name = str(model)
    if isinstance(model, str) and name.casefold() in MODELS:
        return checkpoint(name)
    if (Path(name) / "config.json").is_file():
        return name
    if Path(name).exists():
        raise FileNotFoundError(f"{name} is not a model's folder: it has no config.json.")
    if name.count("/") != 1 or name.startswith((".", "/", "~")) or Path(name).parent.is_dir():
        raise FileNotFoundError(
            f"There is no model at {name}. Give a folder, a Hub id such as org/name, or one of: {', '.join(MODELS)}."
        )
    return name
