"""EmpHi's copy mechanism, as a step of `generate()`."""

from torch import Tensor
from transformers import LogitsProcessor

from .layers import Copying


class IntentCopyLogitsProcessor(LogitsProcessor):
    """Mixes the intent's keywords into the next token's distribution (equation 10).

    `generate()` makes one for each call and runs it first, so that bans and penalties act on the mixture. The model's
    `forward` leaves each step's copy rate and keyword scores on it: no state sits on the model, so threads can share
    one. An instance that no `forward` feeds changes nothing.
    """

    def __init__(self) -> None:
        self.copying: Copying | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        return scores if self.copying is None else self.copying.mix(scores)
