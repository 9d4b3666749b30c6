"""The `transformers` pipeline."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from transformers import Pipeline

from .guard import CRISIS_MESSAGE
from .replying import Replier


def is_conversation(inputs: Any) -> bool:
    is_list = isinstance(inputs, list | tuple) and inputs
    return isinstance(inputs, str) or bool(is_list and isinstance(inputs[0], Mapping) and "messages" not in inputs[0])


def turns_of(conversation: Any) -> Any:
    return conversation.get("messages", conversation) if isinstance(conversation, Mapping) else conversation


class EmpatheticPipeline(Pipeline):
    """Replies to a text or a list of messages with a list of results, and to a list of those with a list for each.

    Any other iterable, such as a generator or a dataset with a `messages` column, gives an iterator. `ReplyOptions`
    has the options, which may also be given here as defaults. Others go to `generate()`.

    Args:
        crisis_detector: Takes a list of texts, and returns True for each that indicates a crisis.
        crisis_message: The reply to such a text.
    """

    _load_processor = _load_image_processor = _load_feature_extractor = False
    _load_tokenizer = True

    def __init__(
        self,
        model: Any,
        tokenizer: Any = None,
        crisis_detector: Callable[[list[str]], Sequence[bool]] | None = None,
        crisis_message: str = CRISIS_MESSAGE,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, tokenizer, **kwargs)
        self.replier = Replier(self.model, self.tokenizer, crisis_detector, crisis_message)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, {name: value for name, value in options.items() if name not in ("dtype", "framework")}, {}

    def preprocess(self, conversations: Any) -> Any:
        return conversations

    def _forward(self, conversations: Iterable[Any], **options: Any) -> Any:
        return self.replier.stream(conversations, **options)

    def postprocess(self, results: Any) -> Any:
        return results

    def __call__(self, inputs: Any, **options: Any) -> Any:
        # The stock method pads inputs in the order given, and `Replier` sorts them by length first.
        options = {"batch_size": self._batch_size} | self._forward_params | options
        if is_conversation(inputs) or isinstance(inputs, Mapping) or not isinstance(inputs, Iterable):
            return next(self._forward([turns_of(inputs)], **options))
        if isinstance(inputs, list | tuple):
            return list(self._forward([turns_of(one) for one in inputs], **options))
        return self._forward(map(turns_of, inputs), **options)

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        self.model.save_pretrained(save_directory, tokenizer=self.tokenizer, **kwargs)

    def push_to_hub(self, repo_id: str, **options: Any) -> Any:
        return self.model.push_to_hub(repo_id, tokenizer=self.tokenizer, **options)
