"""Boxes spelled as tiles of positions, under masks that compare those positions with bounds."""

from dataclasses import dataclass

from dice import Dice
from grammar import Site

EXTREMES = {"i32": [2**31 - 1, 2**31 - 3, -(2**31), -(2**31) + 2], "i64": [2**63 - 1, 2**63 - 3, -(2**63) + 1, 2**32]}


@dataclass(frozen=True)
class Piece:
    """One axis of a tile, and of the tensor that it comes from."""

    start: str
    length: int
    extent: int


def along(text: str, axis: int, rank: int) -> str:
    return text if rank == 1 else f"({text})[{', '.join(':' if i == axis else 'none' for i in range(rank))}]"


def run_time(site: Site, number: int) -> str:
    """Usually this number, of which the compiler knows only the type."""
    elem = site.dice.choice(list(EXTREMES))
    return site.program.scalar(elem, str(site.dice.choice(EXTREMES[elem]) if site.dice.chance(0.15) else number))


def positions(site: Site, piece: Piece, wild: bool) -> str:
    """Of a piece; a wild one may be shifted, spread out, or wrap around."""
    dice, offsets = site.dice, f"arange({piece.length})"
    start = dice.choice([f"({piece.start})", f"i32({piece.start})", f"i64({piece.start})"])
    if wild and dice.extra(0.2):
        offsets = f"{offsets} * {dice.choice([2, 2, 3, 9, -1])}"
    if wild and dice.extra(0.2):
        offsets = f"({offsets} + {run_time(site, dice.randint(-2, 2))})"
    text = dice.choice([f"({start} + {offsets})", f"({offsets} + {start})", f"({start} + 3 + ({offsets} - 3))"])
    if wild and dice.extra(0.15):
        return f"({text} {dice.choice('/%')} {dice.choice([2, 4, 16, 48, 256])})"
    if wild and dice.extra(0.15):
        clamps = ["({0} % {1})", "minimum({0}, {1} - 1)", "where({0} < {1}, {0}, 0)"]
        return dice.choice(clamps).format(text, max(piece.extent - dice.choice([0, 0, 1]), 1))
    return text


def comparison(dice: Dice, moving: str, limit: str, below: bool) -> str:
    forms = ["{0} < {1}", "{0} <= {1} - 1", "!({0} >= {1})", "{1} > {0}", "{1} - {0} > 0", "{0} + 1 <= {1}"]
    text = f"({dice.choice(forms).format(moving, limit)})"
    return text if below else f"!{text}"


def bound(site: Site, piece: Piece, at: str, extent: str) -> str:
    """A mask on one axis, whose positions are `at`."""
    dice = site.dice
    if dice.chance(0.15):
        return comparison(dice, at, dice.choice(["0", "1", "8", run_time(site, 2)]), below=False)
    if dice.chance(0.1):
        return f"({at} % 3 != 1)"
    limits = [extent, extent, f"({extent} - 3)", f"({extent} - 8)", run_time(site, piece.extent * 2 // 3)]
    limit = dice.choice([*limits, f"({site.scope.point()} * 7 + 9)"])
    if dice.chance(0.3):
        left = f"({limit} - ({piece.start}))"
        return comparison(
            dice, f"arange({piece.length})", dice.choice([left, f"minimum({left}, {piece.length})"]), True
        )
    return comparison(dice, at, limit, below=True)


def spelled(site: Site, name: str, lead: list[str], pieces: list[Piece], wild: bool) -> tuple[str, str, list[int]]:
    """Subscripts, a mask or nothing, and the pieces in the order of the tile's axes."""
    dice, rank = site.dice, len(pieces)
    order, gathered = list(range(rank)), dice.choice([rank, rank, 1, 0])
    if gathered == rank and dice.extra(0.3):
        dice.shuffle(order)
    entries, masks = list(lead), []
    for i, piece in enumerate(pieces):
        at = positions(site.fork(), piece, wild and i < gathered)
        mask = bound(site.fork(), piece, at, f"{name}.shape[{len(lead) + i}]") if dice.extra(0.5) else ""
        if mask and i < gathered and dice.chance(0.2):
            at, mask = f"where({mask}, {at}, -1)", ""
        entries.append(along(at, order.index(i), gathered) if i < gathered else f"{piece.start} +: {piece.length}")
        masks += [along(mask, order.index(i), rank)] * bool(mask)
    if dice.extra(0.15):
        masks.append(f"({site.scope.point()} % 3 != 1)")
    return f"{name}[{', '.join(entries)}]", " && ".join(masks), order


def spelled_load(site: Site, name: str, lead: list[str], pieces: list[Piece], pad: str) -> str:
    place, mask, order = spelled(site, name, lead, pieces, wild=True)
    if mask and site.dice.chance(0.3):
        text = f"where({mask}, load({place}, pad = {pad}), {pad})"
    else:
        text = f"load({place}, pad = {pad}{f', mask = {mask}' * bool(mask)})"
    return f"permute({text}, {[order.index(i) for i in range(len(order))]})" if order != sorted(order) else text


def spelled_store(site: Site, name: str, pieces: list[Piece], value: str) -> str:
    place, mask, order = spelled(site, name, [], pieces, wild=False)
    return f"store({place}, permute({value}, {order}){f', mask = {mask}' * bool(mask)});"


def flat_load(site: Site, name: str, pieces: list[Piece]) -> str:
    """Of rows and columns that lie one row after another in a tensor of one axis."""
    at = [positions(site.fork(), piece, site.dice.extra(0.3)) for piece in pieces]
    masks = [
        along(bound(site.fork(), piece, at[i], str(piece.extent)), i, 2)
        for i, piece in enumerate(pieces)
        if site.dice.extra(0.5)
    ]
    place = f"{name}[{along(at[0], 0, 2)} * {pieces[1].extent} + {at[1]}]"
    return f"load({place}, mask = {' && '.join(masks)})" if masks else place
