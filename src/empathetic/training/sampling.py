"""Batches of like length, in an order that a resumed run repeats."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils.data import Sampler
from transformers import Trainer

BATCHES_PER_WINDOW = 50


class LengthSampler(Sampler[int]):
    """Sorts shuffled windows by length, and then shuffles the batches.

    The stock sampler draws from the global generator, so a run resumed within an epoch sees other batches; it also
    leaves them in order of length, which here is the order of the turns in a conversation.
    """

    def __init__(self, lengths: Sequence[int], batch_size: int, seed: Callable[[], Sequence[int]]) -> None:
        self.lengths, self.batch_size, self.seed = np.asarray(lengths), batch_size, seed

    def __len__(self) -> int:
        return len(self.lengths)

    def __iter__(self) -> Iterator[int]:
        random = np.random.default_rng(self.seed())
        order = random.permutation(len(self))
        whole = len(self) - len(self) % self.batch_size
        window = np.arange(whole) // (self.batch_size * BATCHES_PER_WINDOW)
        batches = order[np.lexsort((self.lengths[order[:whole]], window))].reshape(-1, self.batch_size)
        return iter(random.permutation(batches).ravel().tolist() + order[whole:].tolist())


class LengthGroupedTrainer(Trainer):
    def _get_train_sampler(self, train_dataset: Any = None) -> Sampler[int] | None:
        if self.args.train_sampling_strategy != "group_by_length":
            return super()._get_train_sampler(train_dataset)
        lengths = [len(row["input_ids"]) for row in train_dataset or self.train_dataset]
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        batch_size = self.args.train_batch_size * self.args.gradient_accumulation_steps * self.args.world_size
        return LengthSampler(lengths, batch_size, lambda: (seed, int(self.state.epoch or 0)))
