"""Opening a model for a command."""

from typing import Any

from transformers.utils import logging

from empathetic.hub.opening import load
from empathetic.models.replying import Replier


def hide_loading_bars() -> None:
    """transformers' bars for reading and writing weights. Downloads keep theirs."""
    logging.set_tqdm_hook(lambda factory, args, options: factory(*args, **options | {"disable": True}))


def open_replier(model: str, **options: Any) -> Replier:
    hide_loading_bars()
    return Replier(*load(model, **options))
