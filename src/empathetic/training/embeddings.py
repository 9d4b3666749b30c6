"""First values for a small model's word embeddings: from a Hub model's table, or from a GloVe file."""

from pathlib import Path

import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer, PreTrainedTokenizerBase

from ..data.records import read_lines
from ..models.loading import quiet


def token_texts(tokenizer: PreTrainedTokenizerBase) -> dict[int, str]:
    """Each ordinary token's text, with a space before it if it starts a word."""
    added, lead = tokenizer.get_added_vocab(), tokenizer.tokenize("a")[:1]
    before = len(tokenizer.convert_tokens_to_string(lead))
    tokens = {index: token for token, index in tokenizer.get_vocab().items() if token not in added}
    return {index: tokenizer.convert_tokens_to_string([*lead, tokens[index]])[before:] for index in sorted(tokens)}


def from_hub_model(name: str, texts: dict[int, str], size: int) -> dict[int, Tensor]:
    """The mean of each token's pieces in that model's table, reduced to `size` by PCA."""
    with quiet():
        table = AutoModel.from_pretrained(name, use_safetensors=True).get_input_embeddings().weight.detach().float()
    pieces = AutoTokenizer.from_pretrained(name)(list(texts.values()), add_special_tokens=False)["input_ids"]
    means = {index: table[ids].mean(0) for index, ids in zip(texts, pieces) if ids}
    centred = torch.stack(list(means.values()))
    centred -= centred.mean(0)
    reduced = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:size].T
    return dict(zip(means, torch.nn.functional.pad(reduced, (0, size - reduced.shape[1]))))


def from_glove(path: Path, texts: dict[int, str], size: int) -> dict[int, Tensor]:
    """A line is a word and its numbers. A token that the file lacks takes its lower-case form's vector."""
    wanted = {form for text in texts.values() for form in (text.strip(), text.strip().lower())}
    vectors: dict[str, Tensor] = {}
    for number, line in enumerate(read_lines(path), 1):
        head = line.split(maxsplit=2)
        if len(head) < 3 or (vectors and head[0] not in wanted):  # word2vec's first line holds two counts
            continue
        fields = line.split()
        try:
            values = [float(field) for field in fields[1:]]
        except ValueError:
            if vectors and len(fields) > size + 1:  # a few of GloVe's words hold spaces
                continue
            raise ValueError(f"{path}, line {number}: expected a word and {size} numbers.") from None
        if len(values) != size:
            raise ValueError(f"{path}, line {number}: {len(values)} numbers, and the model's hidden_size is {size}.")
        vectors.setdefault(fields[0], torch.tensor(values))
    found = {index: vectors.get(text.strip(), vectors.get(text.strip().lower())) for index, text in texts.items()}
    if all(vector is None for vector in found.values()):
        raise ValueError(f"{path} has a vector for none of the vocabulary's words.")
    return {index: vector for index, vector in found.items() if vector is not None}


@torch.no_grad()
def fill_embeddings(table: Tensor, source: str, tokenizer: PreTrainedTokenizerBase) -> None:
    """Writes over the rows that `source` knows, at the scale that `table` has."""
    is_file = Path(source).is_file()
    if not is_file and not Path(source).is_dir() and source.endswith((".txt", ".vec")):
        raise FileNotFoundError(f"There is no file of embeddings at {source}.")
    texts, size = token_texts(tokenizer), table.shape[1]
    vectors = from_glove(Path(source), texts, size) if is_file else from_hub_model(source, texts, size)
    rows = torch.stack(list(vectors.values()))
    table[list(vectors)] = rows * (table.std() / rows.std())
