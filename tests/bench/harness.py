"""Checks and times the contenders of one case, all in one process.

Each contender's calls are captured in a CUDA graph, so the host's launch cost stays out. Large products run into the
card's power limit, which makes a kernel's speed depend on what ran before it; so every round replays each graph once,
in a new order, and the median counts. The calls rotate over enough sets of tensors that none finds its inputs in L2.

A module of suites has a dict literal `SUITES`: for each suite and case name, a function that makes a `Case`. To time
something else, such as the host, it defines its own `measure` with the arguments and result of `measure_case`, which
then gets whatever those functions make.
"""

import functools
import importlib
import math
import random
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from builds import BASELINE, load_kernel
from support.worker import gpu_answers, wait_for_gpu

KERNELS = Path(__file__).resolve().with_name("kernels")

REPLAY_US = 1000  # long enough that starting a graph is lost in it
WARM_US = 3e5  # the card takes about this long to settle at its power limit
FULL_ROUNDS = 31  # fewer rounds get less of that time
CASE_US = 3e6  # a slow contender gets fewer rounds, rather than more time


@dataclass
class Contender:
    name: str
    run: Callable  # takes the inputs and then the output tensors, and returns the result, or a tuple of several
    compiles: bool = False  # its first call takes seconds
    scale: float = 1  # multiplies its time
    reference: Callable | None = None  # when it computes something other than the case's function
    output: Callable | None = None  # likewise: makes its output from the inputs
    is_peer: bool = True
    is_ceiling: bool = False  # it stands for a limit of the card


@dataclass
class Case:
    source: str  # a path, or a file in examples/
    kernel: str
    inputs: Callable  # makes a tuple of fresh random arguments
    output: Callable  # makes the output tensor from the inputs, or a tuple of several
    output_name: str  # with spaces between several
    reference: Callable  # the right result in float64, from the inputs, or a tuple of several
    tolerance: float  # relative to an element's size plus the result's root mean square
    work: float  # operations or bytes in one call
    unit: str  # of 10¹² of those a second
    peers: list[Contender]  # the one to match comes first
    words: list[str] = field(default_factory=list)  # tilec's knobs and flags
    tilec: Callable | None = None  # when tilec's part is not one call of `kernel`: makes its `run` from all the words
    by_row: bool = False  # rows differ in size, so the tolerance counts each one's own root mean square too
    traffic: float = 0  # bytes in one call, to report beside operations
    updated: list[int] = field(default_factory=list)  # the inputs that a call changes, and returns after its outputs


def normal(*shape, dtype=torch.bfloat16, scale=1):
    return torch.empty(shape, dtype=dtype, device="cuda").normal_(0, scale)


def torch_compile(function, **options):
    """What Inductor tuned while `prepare` shared the GPU among processes must not be kept."""
    torch.compiler.reset()  # past a few shapes, it would quietly stop compiling
    return torch.compile(function, dynamic=False, options={"autotune_local_cache": False}, **options)


def several(values):
    return tuple(values) if isinstance(values, tuple | list) else (values,)


def kernel_run(kernel, output_name, words, edits=None, updated=()):
    """A contender's `run` that is one call of a tilec kernel."""
    names, call = output_name.split(), load_kernel(kernel, words, edits)

    def run(*tensors):
        inputs, outputs = tensors[: len(tensors) - len(names)], tensors[len(tensors) - len(names) :]
        call(*inputs, **dict(zip(names, outputs, strict=True)))
        return *outputs, *(inputs[i] for i in updated)

    return run


def on_first_use(make):
    """The function that `make` returns. Making it late lets a failure count against one contender alone."""
    make = functools.cache(make)
    return lambda *tensors: make()(*tensors)


def tilec_contender(case, extra):
    make = case.tilec or functools.partial(kernel_run, case.kernel, case.output_name, updated=case.updated)
    name, words = ("baseline", [extra]) if extra.startswith(BASELINE) else (f"tilec {extra}".strip(), extra.split())
    run = on_first_use(lambda: make([case.source, *case.words, *words]))
    return Contender(name, run, is_peer=False)


def contenders_of(case, quick, extras):
    peers = [peer for peer in case.peers if not (quick and peer.compiles)]
    return [*(tilec_contender(case, extra) for extra in ["", *extras]), *peers]


def with_outputs(make, inputs):
    return *inputs, *several(make(*inputs))


def rotating_inputs(case):
    sets = [case.inputs()]
    size = sum(x.nbytes for x in sets[0] if isinstance(x, torch.Tensor))
    cache = torch.cuda.get_device_properties(0).L2_cache_size
    return sets + [case.inputs() for _ in range(1, math.ceil(3 * cache / size))]


def compare(got, want, tolerance, by_row=False):
    size = want.abs() + want.square().mean().sqrt()
    if by_row:
        size += want.square().mean(-1, keepdim=True).sqrt()
    wrong = ~((got.double() - want).abs() <= tolerance * size)
    if wrong.any():
        first = wrong.flatten().byte().argmax()
        at = [int(i) for i in torch.unravel_index(first, wrong.shape)]
        values = f"{got.flatten()[first].item()}, not {want.flatten()[first].item()}"
        raise ValueError(f"{int(wrong.sum())} of {wrong.numel()} elements are wrong; the first, at {at}, is {values}")


def copy_updated(case, inputs):
    return [x.clone() if i in case.updated else x for i, x in enumerate(inputs)]


def check(case, contender, inputs, outputs, want):
    for output in outputs:
        output.fill_(math.nan if output.is_floating_point() else torch.iinfo(output.dtype).max)
    got = contender.run(*copy_updated(case, inputs), *outputs)
    wait_for_gpu()
    for result, right in zip(several(got), several(want), strict=True):
        compare(result, right.double(), case.tolerance, case.by_row)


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
    round_us, warm_us = sum(replay.us for replay in replays), WARM_US * min(1, rounds / FULL_ROUNDS)
    rounds, warm = min(rounds, max(3, int(CASE_US / round_us))), math.ceil(warm_us / round_us)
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


def make_case(module, suite, name, peers):
    torch.cuda.empty_cache()
    case = importlib.import_module(module).SUITES[suite][name]()
    return replace(case, peers=[]) if isinstance(case, Case) and not peers else case


def prepare(module, suite, name, peers, quick, extras):
    """Runs each contender once, so that what it compiles is in the caches on disk when another process times it."""
    case = make_case(module, suite, name, peers)
    if isinstance(case, Case):
        inputs = case.inputs()
        for contender in contenders_of(case, quick, extras):
            contender.run(*with_outputs(contender.output or case.output, inputs))
        wait_for_gpu()
    else:
        importlib.import_module(module).measure(case, quick, extras, rounds=1)


def measure(module, suite, name, peers, quick, extras, rounds):
    measure_one = getattr(importlib.import_module(module), "measure", measure_case)
    return measure_one(make_case(module, suite, name, peers), quick, extras, rounds)


def measure_case(case, quick, extras, rounds):
    """Returns plain data: "contenders", tilec's first, and for rates, if any, "work", "unit" and "traffic".

    Each contender has a "name", "is_peer", its median time "us" and the "spread" of that. One that fails has an
    "error" in place of those times, and the others go on.
    """
    contenders = contenders_of(case, quick, extras)
    entries = [{"name": each.name, "is_peer": each.is_peer, "is_ceiling": each.is_ceiling} for each in contenders]

    inputs = rotating_inputs(case)
    shared, want = [with_outputs(case.output, one) for one in inputs], case.reference(*inputs[0])
    first = copy_updated(case, inputs[0])  # as they were before any call
    ready = []
    for contender, entry in zip(contenders, entries, strict=True):
        try:
            sets = [with_outputs(contender.output, one) for one in inputs] if contender.output else shared
            right = contender.reference(*first) if contender.reference else want
            check(case, contender, first, sets[0][len(first) :], right)
            ready.append((entry, Replay(contender, sets)))
        except Exception as error:
            if not gpu_answers():
                raise RuntimeError(f"{contender.name} left the GPU unusable") from error
            entry["error"] = f"{type(error).__name__}: {error}"[:1000]

    if ready:
        for (entry, _), result in zip(ready, race([replay for _, replay in ready], rounds), strict=True):
            entry.update(result)
    return {"work": case.work, "unit": case.unit, "traffic": case.traffic, "contenders": entries}
