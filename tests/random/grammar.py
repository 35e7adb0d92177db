"""Expressions are made to order: given an element type and a shape, some rule that can give them is drawn.

The other modules add rules with `@expression_rule` and `@statement_rule`. A rule returns None when it does not apply.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from dice import Dice
from program import Program, Scope, input_bound
from values import ELEMS, INTEGERS, Shape, Value, broadcast, broadcasts_to, convert, derive, number, tame

MAX_ELEMENTS = 2048  # of a tile that no product needs
EXTENTS = (1, 1, 2, 2, 3, 4, 4, 5, 7, 8, 8, 12, 16, 16, 17, 24, 32, 33, 48, 64, 80, 100, 128, 256)
USUAL_ELEMS = (*ELEMS, "i32", "i32", "i64", "f32", "f32", "f32", "bf16", "f16")


@dataclass(frozen=True)
class Site:
    """Where an expression or a statement is being made, and how many more levels it may have."""

    dice: Dice
    scope: Scope
    depth: int

    @property
    def program(self) -> Program:
        return self.scope.program

    def fork(self, label: str = "") -> "Site":
        return replace(self, dice=self.dice.fork(label))

    def expression(self, elem: str, shape: Shape, deepest: int = 9) -> Value:
        """An expression of exactly this type and shape, one level down."""
        site = Site(self.dice.fork(), self.scope, min(self.depth - 1, deepest))
        if not site.dice.kept():
            return plain_input(site, elem, shape)
        if site.depth > 0 and site.dice.chance(0.85):
            for rule in drawn(site.dice, EXPRESSION_RULES):
                if value := rule(site.fork(rule.__name__), elem, shape):
                    return value
        named = site.dice.chance(0.4 if elem == "bool" else 0.75) and variable(site, elem, shape)
        return named or plain_input(site, elem, shape)

    def operand(self, elem: str, shape: Shape, deepest: int = 9) -> Value:
        """An expression that broadcasts to this shape."""
        if self.dice.chance(0.55):
            return self.expression(elem, shape, deepest)
        small = tuple(extent if self.dice.chance(0.5) else 1 for extent in shape)
        return self.expression(elem, small[self.dice.randint(0, len(shape)) :], deepest)

    def small(self, bound: int) -> Value:
        """An i64 scalar within the bound."""
        return tame(self.expression("i64", (), 1), bound)

    def elem(self) -> str:
        return self.dice.choice(USUAL_ELEMS)

    def shape(self, rank: int, most: int = MAX_ELEMENTS) -> Shape:
        extents: list[int] = []
        for _ in range(rank):
            extents.append(self.dice.choice([n for n in EXTENTS if n * math.prod(extents) <= max(most, 1)]))
        self.dice.shuffle(extents)
        return tuple(extents)


ExpressionRule = Callable[[Site, str, Shape], Value | None]
StatementRule = Callable[[Site], list[str] | None]
R = TypeVar("R", ExpressionRule, StatementRule)

EXPRESSION_RULES: list[tuple[float, ExpressionRule]] = []
STATEMENT_RULES: list[tuple[float, StatementRule]] = []


def adds_to(rules: list[tuple[float, R]], weight: float) -> Callable[[R], R]:
    def add(rule: R) -> R:
        rules.append((weight, rule))
        rules.sort(key=lambda each: each[1].__name__)
        return rule

    return add


def expression_rule(weight: float) -> Callable[[ExpressionRule], ExpressionRule]:
    return adds_to(EXPRESSION_RULES, weight)


def statement_rule(weight: float) -> Callable[[StatementRule], StatementRule]:
    return adds_to(STATEMENT_RULES, weight)


def drawn(dice: Dice, rules: list[tuple[float, R]]) -> Iterator[R]:
    """Every rule, in an order in which the heavier tend to come first."""
    return (rule for _, rule in sorted(rules, key=lambda each: dice.expovariate(each[0])))


def statement(site: Site) -> list[str]:
    site = site.fork()
    if site.dice.kept():
        for rule in drawn(site.dice, STATEMENT_RULES):
            if lines := rule(site.fork(rule.__name__)):
                return lines
    return []


def plain_input(site: Site, elem: str, shape: Shape) -> Value:
    """A parameter of its own."""
    dice = site.dice.fork("input")
    if not shape:
        value = dice.randint(0, 1) if elem == "bool" else dice.randint(0 if elem[0] == "u" else -3, 5)
        return derive(site.program.scalar(elem, number(elem, value)), elem, (), 5)
    tensor = site.program.tensor(dice, "in", elem, shape, input_bound(dice, elem))
    return derive(f"{tensor.name}[{', '.join(f'0 +: {extent}' for extent in shape)}]", elem, shape, tensor.bound)


@expression_rule(5)
def variable(site: Site, elem: str, shape: Shape) -> Value | None:
    fitting = [each for each in site.scope.variables if each.value.shape == shape]
    if not shape and elem not in INTEGERS and site.dice.chance(0.7):
        return None  # the grid's variables would crowd out all else
    if site.dice.chance(0.15):
        fitting = [each for each in site.scope.variables if broadcasts_to(each.value.shape, shape)]
    chosen = site.dice.pick(fitting)
    if not chosen:
        return None
    chosen.used = True
    return broadcast(convert(chosen.value, elem), shape)
