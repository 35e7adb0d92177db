"""Checks and times the contenders of one case, all in one process.

Each contender's calls are captured in a CUDA graph, so the host's launch cost stays out. Large products run into the
card's power limit, which makes a kernel's speed depend on what ran before it; so every round replays each graph once,
in a new order, and the median counts. The calls rotate over enough sets of tensors that none finds its inputs in L2.
"""

import importlib
import math
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from support.project import load_kernel
from support.worker import gpu_answers, wait_for_gpu

REPLAY_US = 1000  # long enough that starting a graph is lost in it
WARM_US = 3e5  # the card takes about this long to settle at its power limit
CASE_US = 3e6  # a slow contender gets fewer rounds, rather than more time


@dataclass
class Contender:
    name: str
    run: Callable  # takes the inputs and then the output tensor, and returns the result
    compiles: bool = False  # its first call takes seconds
    scale: float = 1  # multiplies its time
    reference: Callable | None = None  # when it computes something other than the case's function
    output: Callable | None = None  # likewise: makes its output from the inputs
    is_peer: bool = True


@dataclass
class Case:
    source: str  # a file in examples/
    kernel: str
    inputs: Callable  # makes a tuple of fresh random arguments
    output: Callable  # makes the output tensor from the inputs
    output_name: str
    reference: Callable  # the right result in float64, from the inputs
    tolerance: float  # relative to an element's size plus the result's root mean square
    work: float  # operations or bytes in one call
    unit: str  # of 10¹² of those a second
    peers: list[Contender]  # the one to match comes first
    words: list[str] = field(default_factory=list)  # tilec's knobs and flags


def tilec_contender(case, extra):
    words = [case.source, *case.words, *extra.split()]
    kernel = None

    def run(*tensors):
        nonlocal kernel
        kernel = kernel or load_kernel(case.kernel, words)
        kernel(*tensors[:-1], **{case.output_name: tensors[-1]})
        return tensors[-1]

    return Contender(f"tilec {extra}".strip(), run, is_peer=False)


def rotating_inputs(case):
    sets = [case.inputs()]
    size = sum(x.nbytes for x in sets[0] if isinstance(x, torch.Tensor))
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    return sets + [case.inputs() for _ in range(1, math.ceil(3 * cache / size))]


def check(contender, tensors, want, tolerance):
    tensors[-1].fill_(math.nan)
    got = contender.run(*tensors)
    wait_for_gpu()
    wrong = ~((got.double() - want).abs() <= tolerance * (want.abs() + want.square().mean().sqrt()))
    if wrong.any():
        first = wrong.flatten().byte().argmax()
        at = [int(i) for i in torch.unravel_index(first, wrong.shape)]
        values = f"{got.flatten()[first].item()}, not {want.flatten()[first].item()}"
        raise ValueError(f"{int(wrong.sum())} of {wrong.numel()} elements are wrong; the first, at {at}, is {values}")


def time_us(actions):
    """Queues the actions back to back, and returns the GPU's time for each."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(actions) + 1)]
    events[0].record()
    for action, event in zip(actions, events[1:], strict=True):
        action()
        event.record()
    wait_for_gpu()
    return [1000 * start.elapsed_time(end) for start, end in zip(events, events[1:], strict=False)]


class Replay:
    """A contender's graph. It keeps the tensors that the graph uses alive."""

    def __init__(self, contender, sets):
        def cycle():
            for tensors in sets:
                contender.run(*tensors)

        cycles = math.ceil(REPLAY_US / time_us([cycle, cycle])[1])
        self.sets, self.graph = sets, torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph):
            for _ in range(cycles):
                cycle()
        self.us = time_us([self.graph.replay] * 2)[1]
        self.scale = contender.scale / (cycles * len(sets))


def race(replays, rounds):
    """Returns the median time of each one's call, and the interquartile range as a fraction of that."""
    round_us = sum(replay.us for replay in replays)
    rounds, warm = min(rounds, max(3, int(CASE_US / round_us))), math.ceil(WARM_US / round_us)
    order = [replay for _ in range(warm + rounds) for replay in random.sample(replays, len(replays))]
    timed = list(zip(order, time_us([replay.graph.replay for replay in order]), strict=True))
    results = []
    for replay in replays:
        times = sorted([us * replay.scale for which, us in timed if which is replay][warm:])
        median = statistics.median(times)
        results.append({"us": median, "spread": (times[rounds * 3 // 4] - times[rounds // 4]) / median})
    return results


def describe(module, suite):
    """Returns the card's name, and the names of the suite's cases."""
    return torch.cuda.get_device_name(0), list(importlib.import_module(module).SUITES[suite])


def measure(module, suite, name, quick, extras, rounds):
    """Returns plain data. A contender that fails gets an "error" in place of its times, and the others go on."""
    torch.cuda.empty_cache()
    case = importlib.import_module(module).SUITES[suite][name]()
    contenders = [tilec_contender(case, extra) for extra in ["", *extras]]
    contenders += [peer for peer in case.peers if not (quick and peer.compiles)]
    entries = [{"name": contender.name, "is_peer": contender.is_peer} for contender in contenders]

    inputs = rotating_inputs(case)
    shared, want = [(*one, case.output(*one)) for one in inputs], case.reference(*inputs[0])
    ready = []
    for contender, entry in zip(contenders, entries, strict=True):
        try:
            sets = [(*one, contender.output(*one)) for one in inputs] if contender.output else shared
            check(contender, sets[0], contender.reference(*inputs[0]) if contender.reference else want, case.tolerance)
            ready.append((entry, Replay(contender, sets)))
        except Exception as error:
            if not gpu_answers():
                raise RuntimeError(f"{contender.name} left the GPU unusable") from error
            entry["error"] = f"{type(error).__name__}: {error}"[:1000]

    if ready:
        for (entry, _), result in zip(ready, race([replay for _, replay in ready], rounds), strict=True):
            entry.update(result)
    return {"work": case.work, "unit": case.unit, "contenders": entries}
