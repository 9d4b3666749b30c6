"""Opening a model by a bundled name, a folder or a Hub id."""

from pathlib import Path
from typing import Any

from transformers import AutoModel, PreTrainedConfig, PreTrainedTokenizerBase, TokenizersBackend

from ..models.checkpoints import HUB_OPTIONS
from ..models.companions import CLASS_PREFIXES, TASK
from .bundled import locate
lazy from ..models.pipeline import EmpatheticPipeline

LOCATION = (*HUB_OPTIONS, "revision", "subfolder")


def load(model: str | Path = "emphi", **options: Any) -> tuple[Any, PreTrainedTokenizerBase]:
    """A model and its tokenizer. No downloaded code is run. `options` are for `from_pretrained`."""
    source, location = locate(model), {name: options[name] for name in LOCATION if name in options}
    kind = PreTrainedConfig.get_config_dict(source, **location)[0].get("model_type")
    if kind not in CLASS_PREFIXES:
        raise ValueError(f"{model} is not an EmpHi or EmpDGM model: its model_type is {kind!r}.")
    loaded = AutoModel.from_pretrained(source, trust_remote_code=False, **options)
    if "tokenizer.json" not in loaded.companions:
        raise FileNotFoundError(f"{model} has no tokenizer.json. Save its tokenizer there.")
    return loaded, TokenizersBackend.from_pretrained(source, **location)


def pipeline(model: Any = "emphi", tokenizer: PreTrainedTokenizerBase | None = None, **options: Any) -> Any:
    """An `EmpatheticPipeline` for a bundled name, a folder, a Hub id, or a model object with its tokenizer."""
    if isinstance(model, str | Path):
        model, own = load(model, **{name: options.pop(name) for name in (*LOCATION, "dtype") if name in options})
        tokenizer = tokenizer or own
    elif tokenizer is None:
        raise ValueError("A model object needs its `tokenizer`.")
    return EmpatheticPipeline(model, tokenizer, task=TASK, **options)
