"""Holds the estimate to the hardware: its times against measured ones, and its choice of knobs against the tuner's.

The cases come from the other suites, which check their results. Those whose time follows from data, such as a loaded
length, have no estimate and are left out. A product is also timed as tuning/gemm-sweep.tuning has it.
"""

from dataclasses import replace
from functools import partial
from unittest import mock

import attention
import fused
import rows
import serving
import untuned
import workloads
from harness import (
    Contender,
    Replay,
    kernel_run,
    measure_case,
    on_first_use,
    race,
    rotating_inputs,
    tilec_contender,
    with_outputs,
)
from shapes import SWEEP
from support.project import import_tilec

FOLLOW_DATA = "paged_decode", "mla_decode", "expert_gemm", "cross_entropy", "layernorm_bwd"


def predicted_us(case):
    """The sum over the calls that the case makes. Each is its kernel's first, and so goes through `_call`."""
    kernel_type, estimates = import_tilec().Kernel, []
    call = kernel_type._call

    def estimate_and_call(kernel, positional, named):
        estimates.append(kernel.estimate(*positional, **named))
        return call(kernel, positional, named)

    with mock.patch.object(kernel_type, "_call", estimate_and_call):
        tilec_contender(case, "").run(*with_outputs(case.output, case.inputs()))
    if not estimates or None in estimates:
        raise ValueError("the kernel has no estimate")
    return sum(estimates)


def measure(case, quick, extras, rounds):
    if case.peers:
        outcome = measure_case(case, quick, extras, rounds)
    else:
        sets = [with_outputs(case.output, one) for one in rotating_inputs(case)]
        (timed,) = race([Replay(tilec_contender(case, ""), sets)], rounds)
        outcome = {"contenders": [{"name": "tilec", "is_peer": False, **timed}]}
    return outcome | {"predicted_us": predicted_us(case)}


def alone(make):
    return replace(make(), peers=[])


def against_tuner(m, n, k):
    tuned = serving.sweep_case(m, n, k, *SWEEP[m, n, k])
    run = on_first_use(lambda: kernel_run(tuned.kernel, "c", [tuned.source, *tuned.words]))
    return replace(untuned.matmul(m, n, k), peers=[Contender("tuned", run)])


def sample(module, suite, every=1):
    cases = [(name, make) for name, make in module.SUITES[suite].items() if not name.startswith(FOLLOW_DATA)]
    return {f"{suite}: {name}": partial(alone, make) for name, make in cases[::every]}


SUITES = {
    "estimate": {f"matmul {untuned.spell(shape)}": partial(against_tuner, *shape) for shape in list(SWEEP)[::2]}
    | sample(untuned, "untuned", every=2)
    | sample(attention, "attention", every=3)
    | sample(attention, "attention-fp8", every=3)
    | sample(attention, "attention-backward", every=2)
    | sample(fused, "fused", every=2)
    | sample(workloads, "workloads")
    | sample(serving, "fp8", every=2)
    | sample(serving, "w4a16", every=2)
    | sample(rows, "rows", every=3)
}
