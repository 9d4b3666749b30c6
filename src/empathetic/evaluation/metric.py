"""The form of a metric: statistics for each example, and scores from their sums, so that any can be resampled."""

from collections.abc import Sequence
from typing import Any, ClassVar

import datasets
import evaluate
import numpy as np

TEXT, NUMBER = datasets.Value("string"), datasets.Value("float64")
TEXTS = datasets.List(TEXT)

type Statistics = dict[str, np.ndarray]  # examples first
type Scores = dict[str, float]


class SummedMetric(evaluate.Metric):
    """`compute(predictions=..., references=...)` works as for any `evaluate.Metric`, with no script from the Hub."""

    columns: ClassVar[dict[str, Any]] = {"predictions": TEXT, "references": TEXT}
    signature = ""  # how the scores are computed

    def statistics(self, *columns: Any, **named: Any) -> Statistics:
        """What adds up over examples."""
        return {}

    def from_sums(self, sums: Statistics) -> Scores:
        return {name: float(total / sums["count"]) for name, total in sums.items() if name != "count"}

    def of_whole_set(self, *columns: Any, **named: Any) -> Scores:
        """Scores that are no function of sums, and so have no bootstrap interval."""
        return {}

    def signature_of(self, key: str) -> str:
        return self.signature

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description=self.__doc__ or "", citation="", features=datasets.Features(self.columns)
        )

    def compute(self, **columns: Any) -> Any:
        """The stock method, which would read a string as a list of its characters."""
        for name, values in columns.items():
            if isinstance(values, str) or (self.columns.get(name) == TEXTS and any(isinstance(v, str) for v in values)):
                raise ValueError(f"`{name}` must be a list of {'lists of ' * (self.columns[name] == TEXTS)}texts.")
        return super().compute(**columns)

    def _compute(self, **columns: Sequence[Any]) -> Scores:
        statistics = self.statistics(**columns)
        return self.from_sums({name: rows.sum(0) for name, rows in statistics.items()}) | self.of_whole_set(**columns)


def averaged(**columns: Any) -> Statistics:
    """The statistics of scores that are plain means."""
    statistics = {name: np.asarray(values, float) for name, values in columns.items()}
    return statistics | {"count": np.ones(len(next(iter(statistics.values()))))}
