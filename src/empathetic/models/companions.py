"""The files that travel with a model's weights: its code, the guard, its tokenizer, its record and its card."""

import hashlib
import json
import tempfile
from pathlib import Path
from typing import Any

from transformers import PreTrainedTokenizerBase
from transformers.utils import cached_file

from .cards import is_generated, model_card

HERE = Path(__file__).parent
RECORD, CARD, GUARD, TASK = "training.json", "README.md", "guard.safetensors", "empathetic-reply"
TOKENIZER = ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja")
CODE = tuple(
    f"{name}.py"
    for name in (
        "backbone", "batch", "cards", "checkpoints", "companions", "configuration_base", "configuration_empdgm",
        "configuration_emphi", "context", "decoding", "guard", "guard_network", "labels", "layers", "loading",
        "logits_processors", "messages", "modeling_base", "modeling_empdgm", "modeling_emphi", "packing", "pipeline",
        "publishing", "recurrent", "repeated", "reply_options", "replying", "transformer_layers",
    )
)  # fmt: skip
CLASS_PREFIXES = {"emphi": "EmpHi", "empdgm": "EmpDGM"}
IS_INSTALLED = not __name__.startswith("transformers_modules.")  # code from a checkpoint has only what it imports


def remote_code_fields(model_type: str) -> dict[str, Any]:
    """What a config needs for the model to load where only torch and transformers are installed."""
    prefix = CLASS_PREFIXES[model_type]
    model = f"modeling_{model_type}.{prefix}ForConditionalGeneration"
    return {
        "auto_map": {
            "AutoConfig": f"configuration_{model_type}.{prefix}Config",
            "AutoModel": model,
            "AutoModelForSeq2SeqLM": model,
        },
        "custom_pipelines": {TASK: {"impl": "pipeline.EmpatheticPipeline", "pt": ["AutoModelForSeq2SeqLM"]}},
    }


def tokenizer_files(tokenizer: PreTrainedTokenizerBase) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        tokenizer.save_pretrained(folder)
        return {name: (Path(folder) / name).read_bytes() for name in TOKENIZER if (Path(folder) / name).exists()}


def fetch_companions(source: Any, location: dict[str, Any]) -> dict[str, bytes]:
    """Those of a checkpoint's files that this code could not write again by itself."""
    names = (*TOKENIZER, RECORD, CARD, *(() if IS_INSTALLED else (*CODE, GUARD)))
    lenient = {"_raise_exceptions_for_missing_entries": False, "_raise_exceptions_for_connection_errors": False}
    paths = {name: cached_file(source, name, **lenient, **location) for name in names}
    return {name: Path(path).read_bytes() for name, path in paths.items() if path}


def shipped_file(name: str, model: Any) -> bytes:
    if IS_INSTALLED:
        return (HERE / name).read_bytes()
    if name not in model.companions:
        raise OSError(f"The checkpoint {model.name_or_path} lacks the file {name}.")
    return model.companions[name]


def card_of(model: Any, name: str | None) -> bytes:
    """The card that its owner wrote or edited, while it is of these weights; or else one from the record."""
    record, own = model.current_record(), model.companions.get(CARD)
    return own if own and record is model.record and not is_generated(own) else model_card(model.config, record, name)


def write_companions(folder: Path, model: Any, tokenizer: PreTrainedTokenizerBase | None, name: str | None) -> None:
    files = {file: shipped_file(file, model) for file in (*CODE, GUARD)}
    own = tokenizer_files(tokenizer) if tokenizer else {k: v for k, v in model.companions.items() if k in TOKENIZER}
    record = model.current_record() | {"tokenizer_sha256": hashlib.sha256(own.get(TOKENIZER[0], b"")).hexdigest()}
    earlier = json.loads((folder / RECORD).read_bytes()) if (folder / RECORD).exists() else record
    # A tokenizer that the caller saved here stays, unless it came with another model.
    if (
        tokenizer
        or earlier.get("tokenizer_sha256") != record["tokenizer_sha256"]
        or not (folder / TOKENIZER[0]).exists()
    ):
        files |= own
    files[RECORD] = (json.dumps(record, indent=2) + "\n").encode()
    if not (folder / CARD).exists() or is_generated((folder / CARD).read_bytes()):
        files[CARD] = card_of(model, name)
    for file, content in files.items():
        (folder / file).write_bytes(content)
