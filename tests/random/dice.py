"""Random choices that survive shrinking.

Each part of a program rolls its own dice, seeded by its path in the program's tree. Leaving one part out therefore
changes little in the others, and what remains is again a program that the generator could have made: valid, free of
races, and exact.
"""

import random
import zlib
from collections.abc import Iterable
from typing import Protocol, TypeVar


class Keyed(Protocol):
    @property
    def key(self) -> str: ...


K = TypeVar("K", bound=Keyed)


class Dice(random.Random):
    """`omitted` holds the paths of the parts to leave out, and `parts` receives those of the parts that stay."""

    def __new__(cls, *_: object) -> "Dice":
        return super().__new__(cls)

    def __init__(self, path: str, omitted: frozenset[str], parts: list[str]) -> None:
        super().__init__(path)
        self.path, self.omitted, self.parts = path, omitted, parts
        self.forks = 0

    def fork(self, label: str = "") -> "Dice":
        self.forks += not label
        return Dice(f"{self.path}.{label or self.forks}", self.omitted, self.parts)

    def kept(self) -> bool:
        """Offers this part to the shrinker, and says whether it stays."""
        if self.path in self.omitted:
            return False
        self.parts.append(self.path)
        return True

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def extra(self, probability: float) -> bool:
        """A chance of something that the shrinker may take away."""
        dice = self.fork()
        return dice.chance(probability) and dice.kept()

    def pick(self, candidates: Iterable[K]) -> K | None:
        """One of the candidates, and the same one for as long as it is among them."""
        salt = self.getrandbits(32) | 1
        return min(candidates, key=lambda each: zlib.crc32(each.key.encode()) * salt % 2**32, default=None)
