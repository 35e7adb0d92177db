"""How compile time and memory grow with a kernel's size, and what a refusal costs. It needs no GPU."""

from support.cost import measure
from support.large import GROWING, OVERSIZED

GROWTH = 10
REFUSAL_SECONDS = 2


def verdict(cost, wanted):
    errors = [line for line in cost.messages.splitlines() if "error" in line]
    return "" if cost.status == wanted else f"  FAILED with status {cost.status} {''.join(errors[:1])}"


def report(cases=None):
    """Prints the figures, and returns whether each kernel was compiled or refused, as it should be."""

    def chosen(table):
        return [(name, row) for name, row in table.items() if not cases or any(text in name for text in cases)]

    failures = []
    print(f"compile-scaling: a kernel of the usual size, one {GROWTH} times as large, and their ratio", flush=True)
    for name, (count, source) in chosen(GROWING):
        usual, large = measure(source(count)), measure(source(GROWTH * count))
        failures.append(verdict(usual, 0) or verdict(large, 0))
        ratio = large.seconds / usual.seconds
        print(f"  {name:18}{count:5}{usual} {GROWTH * count:7}{large} {ratio:6.1f}x{failures[-1]}", flush=True)

    print("compile-scaling: refusals", flush=True)
    for name, (source, _) in chosen(OVERSIZED):
        cost = measure(source)
        failures.append(verdict(cost, 1) or ("  FAILED: too slow" if cost.seconds > REFUSAL_SECONDS else ""))
        print(f"  {name:26}{cost}{failures[-1]}", flush=True)
    return not any(failures)
