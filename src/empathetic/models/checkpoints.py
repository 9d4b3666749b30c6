"""Loading, saving and pushing. Each leaves a whole model or a clear error."""

import json
import math
import tempfile
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import CommitInfo
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers import GenerationConfig, PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase
from transformers.utils import SAFE_WEIGHTS_NAME, cached_file

from .companions import RECORD, fetch_companions, remote_code_fields, tokenizer_files, write_companions
from .loading import adapted_weights, weights_checksum
from .packing import is_fp16_exact
from .publishing import upload

HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "proxies", "token")


class CheckpointedModel(PreTrainedModel):
    """A model that remembers its tokenizer and its training, so that saving it leaves a complete repository."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.companions: dict[str, bytes] = {}
        self.record: dict[str, Any] = {}
        self.recorded_checksum: float | None = None

    def keep_tokenizer(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self.companions |= tokenizer_files(tokenizer)

    def keep_record(self, record: dict[str, Any]) -> None:
        """`record` says how the present weights were trained and how they scored."""
        self.record, self.recorded_checksum = record, weights_checksum(self)

    def current_record(self) -> dict[str, Any]:
        """The record, without what is no longer true if the weights have changed since."""
        if self.recorded_checksum and math.isclose(weights_checksum(self), self.recorded_checksum, rel_tol=1e-11):
            return self.record
        return {"corpora": self.record.get("corpora", []), "own_data": True}

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: Any, *args: Any, allow_missing_weights: bool = False, **kwargs: Any
    ) -> Any:
        """The stock method, but for safetensors only. `allow_missing_weights` is for a subclass that adds some."""
        source, wants_info = pretrained_model_name_or_path, kwargs.pop("output_loading_info", False)
        hub = {name: kwargs[name] for name in HUB_OPTIONS if name in kwargs}
        location = hub | {name: kwargs[name] for name in ("revision", "subfolder") if name in kwargs}
        kwargs |= {"use_safetensors": True, "output_loading_info": True}
        config = kwargs.get("config")
        if source is not None and not isinstance(config, PreTrainedConfig):
            config = cls.config_class.from_pretrained(config or source, **location)
        try:
            if source is not None and getattr(config, "adapter", None):
                weights = adapted_weights(config, load_file(cached_file(source, SAFE_WEIGHTS_NAME, **location)), hub)
                kwargs.setdefault("generation_config", GenerationConfig.from_pretrained(source, **location))
                model, info = super().from_pretrained(None, *args, **kwargs | {"config": config, "state_dict": weights})
                model.config.adapter, model.config.name_or_path, model.name_or_path = None, str(source), str(source)
            else:
                model, info = super().from_pretrained(source, *args, **kwargs)
        except SafetensorError as error:
            raise OSError(f"The weights in {source} are damaged or cut short ({error}).") from error
        except RuntimeError as error:
            if "ignore_mismatched_sizes" not in str(error):
                raise
            raise OSError(f"The weights in {source} have another shape than its config gives.") from error
        if (missing := sorted(info["missing_keys"])) and not allow_missing_weights:
            raise OSError(f"The checkpoint {source} lacks {len(missing)} of the model's weights, such as {missing[0]}.")
        if source is not None:
            model.companions = fetch_companions(source, location)
            record = json.loads(model.companions.pop(RECORD, b"{}"))
            is_whole = not (missing or info["unexpected_keys"] or info["mismatched_keys"])
            model.keep_record(record) if is_whole else model.record.update(record)
        return (model, info) if wants_info else model

    @classmethod
    def is_remote_code(cls) -> bool:
        return False  # or the stock method would copy part of the code, and write its own `auto_map`

    def save_companions(
        self, folder: Path, tokenizer: PreTrainedTokenizerBase | None = None, name: str | None = None
    ) -> None:
        """Writes all but the weights: the config, the code, the guard, the tokenizer, the record and the card."""
        write_companions(folder, self, tokenizer, name)

    def save_pretrained(
        self,
        save_directory: Any,
        is_main_process: bool = True,
        state_dict: dict[str, Tensor] | None = None,
        push_to_hub: bool = False,
        tokenizer: PreTrainedTokenizerBase | None = None,
        **kwargs: Any,
    ) -> None:
        """Saves a complete repository. Weights that fp16 holds exactly are stored so, and load as they were."""
        folder = Path(save_directory)
        if folder.is_file():
            raise FileExistsError(f"{folder} is a file, and a model needs a folder.")
        pushing = {
            name: kwargs.pop(name) for name in ("commit_message", "private", "token", "create_pr") if name in kwargs
        }
        repo_id, weights = kwargs.pop("repo_id", None), state_dict or self.state_dict()
        if all(value.dtype == torch.float32 and is_fp16_exact(value) for value in weights.values()):
            halves = {value.data_ptr(): value.half() for value in weights.values()}  # tied ones stay tied
            weights = {name: halves[value.data_ptr()] for name, value in weights.items()}
        self.config.update(remote_code_fields(self.config.model_type))
        super().save_pretrained(folder, is_main_process, weights, **kwargs)
        if self.should_save_on_this_rank(is_main_process):
            self.save_companions(folder, tokenizer, repo_id)
            if push_to_hub:
                self.push_to_hub(repo_id or folder.resolve().name, tokenizer=tokenizer, **pushing)

    def push_to_hub(
        self,
        repo_id: str,
        *,
        tokenizer: PreTrainedTokenizerBase | None = None,
        max_shard_size: int | str = "50GB",
        **options: Any,
    ) -> CommitInfo:
        """Uploads a complete repository in one commit. A new one is private unless `private=False`."""
        if tokenizer is None and "tokenizer.json" not in self.companions:
            raise ValueError("This model was not loaded with a tokenizer. Give one, as `tokenizer=`.")
        with tempfile.TemporaryDirectory() as folder:
            self.save_pretrained(folder, tokenizer=tokenizer, max_shard_size=max_shard_size)
            return upload(Path(folder), repo_id, self, **options)
