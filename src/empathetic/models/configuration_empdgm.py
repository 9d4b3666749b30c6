"""EmpDGM's config."""

from typing import Any

from huggingface_hub.dataclasses import strict

from .configuration_base import EmpatheticConfig


@strict
class EmpDGMConfig(EmpatheticConfig):
    """`EmpatheticConfig` has the fields that EmpHi shares.

    | Model | `use_decoupling` | `emotion_fusion` | `use_emotion` |
    |---|---|---|---|
    | EmpDGM | True | "gated" | True |
    | without semantics decoupling | False | "gated" | True |
    | without gated fusion | True | "input" | True |
    | multitask Transformer | False | "none" | True |
    | plain Transformer | False | "none" | False |

    Args:
        num_hidden_layers: The depth of the decoupler, and of the generator.
        num_auxiliary_layers: The depth of the discriminator, and of the reconstructor.
        use_emotion: Whether the model classifies the emotion at all.
        adversarial_loss_weight, reconstruction_loss_weight: Equation 25's λ and η.
        reconstruction_share: The share of positions on which training estimates equation 13.
    """

    model_type = "empdgm"

    num_hidden_layers: int = 2
    num_auxiliary_layers: int = 1
    num_attention_heads: int = 4
    intermediate_size: int = 600
    max_position_embeddings: int = 256
    use_decoupling: bool = True
    emotion_fusion: str = "gated"
    use_emotion: bool = True
    adversarial_loss_weight: float | int = 1.0
    reconstruction_loss_weight: float | int = 1.0
    reconstruction_share: float | int = 1.0

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        if self.emotion_fusion not in ("gated", "input", "none"):
            raise ValueError(f"`emotion_fusion` must be gated, input or none, not {self.emotion_fusion!r}.")
        if not self.use_emotion and (self.use_decoupling or self.emotion_fusion != "none"):
            raise ValueError('`use_emotion=False` needs `use_decoupling=False` and `emotion_fusion="none"`.')
        if self.hidden_size % self.num_attention_heads:
            raise ValueError(
                f"`hidden_size` {self.hidden_size} does not divide among {self.num_attention_heads} heads."
            )
        if not 0 < self.reconstruction_share <= 1:
            raise ValueError(f"`reconstruction_share` must be over 0 and at most 1, not {self.reconstruction_share}.")
