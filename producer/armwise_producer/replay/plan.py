"""What a replay is to play."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from armwise.arrays import Bools
from armwise.schema.campaign import PolicyName
from armwise_producer.matrix import Matrix


@dataclass(frozen=True)
class Plan:
    campaign: str
    matrix: Matrix
    rounds: int  # after the matrix's last row comes its first again
    policy: PolicyName | None = None  # None leaves the campaign's as it is
    delay: int = 0  # the rounds from an impression to its click
    click_batch: int = 1  # clicks are held, and reported once in this many rounds
    rate: int = 1  # rounds to a second of event time
    context: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each feature's value in each round

    @property
    def lag(self) -> int:
        """The most rounds that pass before a click is reported."""
        return self.delay + self.click_batch - 1

    def users(self) -> Iterator[Bools]:
        """The row of each round, in chunks."""
        left = self.rounds
        while True:
            for chunk in self.matrix.chunks():
                yield chunk[:left]
                if (left := left - len(chunk)) <= 0:
                    return
