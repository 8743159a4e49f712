"""True positives, false positives and false negatives, and the scores made of them."""

from dataclasses import dataclass
from enum import IntEnum


class Outcome(IntEnum):
    """What a pixel or a point is in an overlay; 0 is a true negative."""

    TP = 1
    FP = 2
    FN = 3


COLOURS = {Outcome.TP: "#2bd957", Outcome.FP: "#ff3df2", Outcome.FN: "#a0a0a0"}


@dataclass(frozen=True)
class Counts:
    """Counts add up, so `sum(counts, Counts())` pools them. A score of 0 / 0 is 0."""

    tp: int = 0
    fp: int = 0
    fn: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(self.tp + other.tp, self.fp + other.fp, self.fn + other.fn)

    @property
    def precision(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    @property
    def recall(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    @property
    def f1(self) -> float:
        return 2 * self.tp / max(2 * self.tp + self.fp + self.fn, 1)

    @property
    def jaccard(self) -> float:
        return self.tp / max(self.tp + self.fp + self.fn, 1)

    def row(self) -> dict[str, float]:
        """Return the counts and scores as a row of a table."""
        return {n: getattr(self, n) for n in ("f1", "precision", "recall", "tp", "fp", "fn")}
