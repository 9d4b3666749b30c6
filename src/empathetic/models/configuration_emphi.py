"""EmpHi's config."""

from dataclasses import field
from typing import Any

from huggingface_hub.dataclasses import strict

from .configuration_base import EmpatheticConfig, check_names
from .labels import INTENTS, fold


@strict
class EmpHiConfig(EmpatheticConfig):
    """The defaults are the paper's sizes. `EmpatheticConfig` has the fields that EmpDGM shares.

    Args:
        intents: The intents' names, in the order of the prior's outputs.
        keywords: Each intent's keywords, as words.
        keyword_token_ids: For each intent, the tokens that the copy mechanism may write.
        intent_strength: Outside training, each intent's embedding lies this many times as far from their mean. Over
            1, replies follow the intent more closely, at some cost in perplexity. The paper's model has 1.
        copy_strength: While a reply is written, the odds of copying a keyword are multiplied by this. Under 1, fewer
            keywords are written where they don't suit, at some cost in control. Likelihoods do not depend on it.
        use_intent, use_gate, use_copy: The paper's ablations. Without intents there is no copying either.
        reply_loss_weight, intent_loss_weight, emotion_loss_weight, copy_loss_weight: Equation 12's four λ.
        num_layers: The GRUs' depth, or that of the backbone's decoder.
        label_size: The size of an intent's or an emotion's embedding.
        head_size: The hidden layer of the prior and of the emotion classifier.
        backbone, backbone_revision, backbone_config: A pretrained encoder-decoder that replaces the GRUs.
        decoder_prefix_ids: Tokens that the backbone's decoder reads ahead of the start token. BART's first two position
            embeddings are so large that they drown out a word or an intent that is put there.
        adapter: Set in a checkpoint that holds only what was trained: the LoRA's `scale`, and the `backbone_sha256`
            of the weights that it was trained on.
    """

    model_type = "emphi"

    intents: list[str] = field(default_factory=lambda: list(INTENTS))
    keywords: dict[str, list[str]] | None = None
    keyword_token_ids: list[list[int]] | None = None
    intent_strength: float | int = 1.0
    copy_strength: float | int = 1.0
    use_intent: bool = True
    use_gate: bool = True
    use_copy: bool = True
    reply_loss_weight: float | int = 1.0
    intent_loss_weight: float | int = 0.5
    emotion_loss_weight: float | int = 0.5
    copy_loss_weight: float | int = 1.0
    num_layers: int = 2
    label_size: int = 300
    head_size: int = 300
    backbone: str | None = None
    backbone_revision: str | None = None
    backbone_config: dict | None = None
    decoder_prefix_ids: list[int] = field(default_factory=list)
    adapter: dict | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        check_names(self.intents, "intents")
        if reserved := {"all", "sample"} & set(map(fold, self.intents)):
            raise ValueError(f"An intent can't be called {reserved.pop()!r}: `intent=` gives that word a meaning.")
        if self.copy_strength <= 0:
            raise ValueError(f"`copy_strength` must be over 0, not {self.copy_strength}.")
        if self.keyword_token_ids is not None:
            if len(self.keyword_token_ids) != len(self.intents):
                raise ValueError(f"`keyword_token_ids` needs one list for each of the {len(self.intents)} intents.")
            for ids in self.keyword_token_ids:
                if len(set(ids)) < len(ids) or not all(0 <= token < self.vocab_size for token in ids):
                    raise ValueError("An intent's `keyword_token_ids` must be distinct tokens of the vocabulary.")

    # `generate()` builds its cache from these two. All of a GRU's layers share one recurrent entry.
    @property
    def num_hidden_layers(self) -> int:
        return self.num_layers if self.backbone_config else 1

    @property
    def layer_types(self) -> list[str]:
        return ["full_attention" if self.backbone_config else "linear_attention"] * self.num_hidden_layers
