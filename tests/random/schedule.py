"""The `with` options, none of which may change a result."""

import math

from dice import Dice
from grammar import MAX_ELEMENTS, Site
from program import with_options
from values import Value

RING_BYTES = 64 * 1024  # leaves room for the rest on any target


def some(dice: Dice, probability: float, choices: dict[str, list[object]]) -> dict[str, object]:
    drawn = {name: dice.choice(values) for name, values in choices.items()}
    return {name: value for name, value in drawn.items() if dice.fork(name).extra(probability)}


def grid_options(dice: Dice, rank: int, tensor_cores: bool) -> dict[str, object]:
    cluster = [1] * rank
    cluster[dice.randrange(rank)] = 2
    choices: dict[str, list[object]] = {
        "warps": [4, 8, 8] if tensor_cores else [1, 2, 4, 4, 8, 16],
        "blocks_per_sm": [1] if tensor_cores else [1, 2],
        "persistent": ["true", "false", "dynamic"],
        "order": ["rows", "columns", "grouped(2)", "grouped(3)"] if rank > 1 else ["rows"],
        "specialize": ["true", "false"],
    }
    return some(dice, 0.15, choices) | some(dice, 0.06, {"cluster": [cluster], "blocks": [1, 2, 2, 4]})


def loop_options(site: Site, stage_bytes: int = 1) -> str:
    stages: list[object] = [max(1, min(n, RING_BYTES // stage_bytes)) for n in (1, 2, 3, 4)]
    return with_options(some(site.dice.fork("with"), 0.2, {"stages": stages, "unroll": [1, 2, 3, 4]}))


def value_options(site: Site, value: Value) -> str:
    if not value.shape:
        return ""
    dice = site.dice.fork("with")
    places: list[object] = ["registers", "shared"] if math.prod(value.shape) <= MAX_ELEMENTS else ["registers"]
    choices: dict[str, list[object]] = {"place": places, "cache": ["keep", "stream"]}
    if site.scope.warps:
        split = [1] * len(value.shape)
        for _ in range(site.scope.warps.bit_length() - 1):
            split[dice.choices(range(len(split)), value.shape)[0]] *= 2
        choices["split"] = [split]
    return with_options(some(dice, 0.06, choices))
