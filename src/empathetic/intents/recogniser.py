"""The recognition network q(z|X): a Hub encoder with a `peft` adapter that labels a text."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file
from torch import Tensor
from tqdm.auto import tqdm
from transformers import AutoModelForSequenceClassification, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase
lazy from peft import PeftModel

from ..data.storage import cache_folder, staged
from ..hub.bundled import RECOGNISER
from ..models.loading import quiet
from ..models.packing import packed, round_to_fp16

SETTINGS = "recogniser.json"
MAX_TOKENS = 128


def load_encoder(name: str, revision: str | None, num_labels: int) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    with quiet():  # a new head is expected, and needs no report
        model = AutoModelForSequenceClassification.from_pretrained(
            name, revision=revision, num_labels=num_labels, use_safetensors=True
        )
    return model, AutoTokenizer.from_pretrained(name, revision=revision, split_special_tokens=True)


@torch.inference_mode()
def classify(model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> Tensor:
    """Each text's distribution over the model's labels. Equal texts are read once."""
    unique = {text: row for row, text in enumerate(dict.fromkeys(texts))}
    ids = tokenizer(list(unique), truncation=True, max_length=MAX_TOKENS)["input_ids"]
    probabilities = torch.empty(len(unique), model.config.num_labels)
    order = torch.tensor([len(row) for row in ids]).argsort(stable=True)
    for rows in tqdm(order.split(64), desc="Classifying", disable=None, leave=False):
        batch = tokenizer.pad({"input_ids": [ids[row] for row in rows.tolist()]}, return_tensors="pt")
        probabilities[rows] = model(**batch.to(model.device)).logits.float().softmax(-1).cpu()
    return probabilities[[unique[text] for text in texts]]


class Recogniser:
    """Labels texts. With no argument it is the bundled one, for the paper's nine intents."""

    def __init__(self, source: str | Path | None = None) -> None:
        source = str(source or RECOGNISER)
        is_hub_id = source.count("/") == 1 and not source.startswith((".", "/")) and not Path(source).parent.is_dir()
        self.folder = Path(snapshot_download(source) if is_hub_id else source)
        if not (self.folder / SETTINGS).is_file():
            raise FileNotFoundError(f"{source} is not a recogniser: it has no {SETTINGS}.")
        self.settings = json.loads((self.folder / SETTINGS).read_text(encoding="utf-8"))
        self.labels: list[str] = self.settings["labels"]

    @cached_property
    def digest(self) -> str:
        """Changes with the weights, the encoder and the labels."""
        identity = json.dumps([self.settings[key] for key in ("encoder", "revision", "labels")]).encode()
        return hashlib.sha256(identity + (self.folder / "adapter_model.safetensors").read_bytes()).hexdigest()

    @cached_property
    def classifier(self) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
        with torch.random.fork_rng(devices=[]):  # loading draws a head that the adapter's then replaces
            encoder, tokenizer = load_encoder(self.settings["encoder"], self.settings["revision"], len(self.labels))
            model = round_to_fp16(PeftModel.from_pretrained(encoder, self.folder).merge_and_unload())
        return packed(model.to("cuda" if torch.cuda.is_available() else "cpu")), tokenizer

    def probabilities(self, texts: Sequence[str]) -> Tensor:
        """[texts, labels]"""
        return classify(*self.classifier, texts)

    def cached_probabilities(self, texts: Sequence[str]) -> Tensor:
        """The same, kept on disk under a key that changes with the recogniser and the texts."""
        key = hashlib.sha256(json.dumps([self.digest, list(texts)]).encode()).hexdigest()
        path = cache_folder("labels") / f"{key}.safetensors"
        if not path.exists():
            with staged(path) as partial:
                save_file({"probabilities": self.probabilities(texts)}, partial)
        return load_file(path)["probabilities"]

    def __call__(self, texts: Sequence[str]) -> list[str]:
        return [self.labels[index] for index in self.probabilities(texts).argmax(-1).tolist()]
