"""The checks can fail: a fault planted in what tilec really emits turns a passing run on the simulator red.

Each fault rewrites the PTX text, or the IR after the last pass. Patterns name instructions and never registers. If the
compiler stops emitting what one matches, its test fails, and the fault needs a new pattern or a new kernel.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest


@dataclass
class Kernel:
    source: str
    shapes: dict  # of the inputs
    reference: Callable
    flags: str = ""


def product(flags="", transform=""):
    """More points than SMs and more steps than stages, so that rings wrap; and ragged on every axis."""
    source = f"""kernel k(a: f16[M, K], b: f16[N, K], out y: f32[M, N]) {{
        grid m in 0..M by 64, n in 0..N by 64 {{
            var acc = zeros([64, 64], f32);
            for k in 0..K by 64 with stages = 3 {{
                acc += {transform}(a[m +: 64, k +: 64]) @ {transform}(b[n +: 64, k +: 64]).T;
            }}
            y[m +: 64, n +: 64] = acc;
        }}
    }}"""
    apply = abs if transform else np.positive
    return Kernel(source, {"a": (100, 328), "b": (72, 328)}, lambda a, b: apply(a) @ apply(b).T, flags)


def over_rows(statement, reference):
    source = f"kernel k(x: f32[M, N], out y: f32[M, N]) {{ grid m in 0..M by 64 {{ {statement} }} }}"
    return Kernel(source, {"x": (100, 64)}, reference)


TMA = product()
CP_ASYNC = product("--arch=sm_80")
COPYING_PRODUCER = product("--no-tma")
COMPUTED_OPERAND = product(transform="abs")
THIN = replace(
    TMA, source=TMA.source.replace("m +: 64", "m +: 16").replace("M by 64", "M by 16").replace("[64,", "[16,")
)
DOUBLE = over_rows("y[m +: 64, 0 +: 64] = 2 * x[m +: 64, 0 +: 64];", lambda x: 2 * x)
REVERSE = over_rows("y[m +: 64, 0 +: 64] = abs(x[m +: 64, 0 +: 64])[:, 63 - arange(64)];", lambda x: abs(x)[:, ::-1])


@dataclass
class Fault:
    kernel: Kernel
    form: str  # "tir" or "ptx"
    pattern: str
    replacement: str
    report: str  # a pattern too


WRONG_RESULT = "the result is wrong"
EXPECTED_BYTES = r"((?:@!?%\w+\s+)?mbarrier[^;]*expect_tx[^;]*\]), ([^;,]+);"

FAULTS = {
    "dropped barrier": Fault(REVERSE, "tir", r"^ *barrier\n", "", "race: .* barrier lies between"),
    "dropped barrier in a ring": Fault(CP_ASYNC, "ptx", r"\bbar(rier)?\.sync\b[^;]*;", "", "race:|unwritten"),
    "dropped proxy fence after a write": Fault(COMPUTED_OPERAND, "tir", r"^ *proxy_fence\n", "", "missing proxy fence"),
    "dropped proxy fence after cp.async": Fault(COPYING_PRODUCER, "tir", r" \{fenced\}", "", "missing proxy fence"),
    "dropped proxy fence before a release": Fault(THIN, "tir", r" \{fenced\}", "", "keeps this write behind"),
    "dropped proxy fence before a TMA store": Fault(
        TMA, "ptx", r"fence\.proxy\.async[^;]*;", "", "missing proxy fence"
    ),
    "wrong phase": Fault(
        TMA,
        "ptx",
        r"(mbarrier\.try_wait\.parity[^;]*\]), ([^;,]+);",
        r"{ .reg .b32 flipped; xor.b32 flipped, \2, 1; \1, flipped; }",
        "deadlock|unwritten|in flight|nothing waited for",
    ),
    "phase that never turns": Fault(
        TMA, "ptx", r"(mbarrier\.try_wait\.parity[^;]*\]), [^;,]+;", r"\1, 0;", "deadlock(.|\n)*waits for parity 0"
    ),
    "early slot release": Fault(
        TMA, "tir", r"^( *wait .*pending = 1\}\n)( *if %\w+ \{\n *release .*\n *\}\n)", r"\2\1", "write .* in flight"
    ),
    "wrong swizzle in a tensor map": Fault(TMA, "ptx", r"(map a .*swizzle) 128", r"\1 0", WRONG_RESULT),
    "wrong swizzle in addresses": Fault(CP_ASYNC, "ptx", r"\bxor\.b32\b", "or.b32", f"race:|unwritten|{WRONG_RESULT}"),
    "missing wgmma wait": Fault(
        TMA, "ptx", r"wgmma\.wait_group\.sync\.aligned 0;", "", "in flight: no wgmma.wait_group|write .* in flight"
    ),
    "missing wgmma fence": Fault(TMA, "ptx", r"wgmma\.fence[^;]*;", "", "missing wgmma.fence"),
    "missing cp.async wait": Fault(CP_ASYNC, "ptx", r"cp\.async\.wait_group \d+;", "", "read .* in flight"),
    "missing wait for a TMA store": Fault(
        TMA, "ptx", r"cp\.async\.bulk\.wait_group[^;]*;", "", "in flight|a block exits while"
    ),
    "too many bytes": Fault(
        TMA,
        "ptx",
        EXPECTED_BYTES,
        r"{ .reg .b32 more; add.s32 more, \2, 16; \1, more; }",
        "deadlock(.|\n)*and 16 bytes",
    ),
    "too few bytes": Fault(
        TMA,
        "ptx",
        EXPECTED_BYTES,
        r"{ .reg .b32 half; shr.u32 half, \2, 1; \1, half; }",
        "deadlock|unwritten|in flight",
    ),
    "missing bounds mask on a load": Fault(DOUBLE, "ptx", r"@!?%\w+\s+(ld\.global)", r"\1", "outside an allocation"),
    "missing bounds mask on a store": Fault(DOUBLE, "ptx", r"@!?%\w+\s+(st\.global)", r"\1", "outside an allocation"),
}


def complaints(tilec, simulator, kernel, ptx):
    """What is wrong with a run of this PTX. The inputs are small integers, so the result must be exact."""
    random = np.random.default_rng(0)
    inputs = {name: random.integers(-4, 5, shape).astype("f4") for name, shape in kernel.shapes.items()}
    for name, values in inputs.items():
        np.save(tilec.folder / f"{name}.npy", values)
    (tilec.folder / "k.ptx").write_text(re.sub(r"// checksum .*\n", "", ptx))  # a fault may lie in the description
    words = [f"{name}={name}.npy" for name in inputs]
    environment = {"TILEC_CUDA_DRIVER": simulator}
    done = tilec("run", "k.ptx", "--no-guards", *words, "--save=y=y.npy", env=environment, status=None)
    if done.returncode:
        assert done.stderr.startswith("tilec-sim: error: in k"), done.stderr
        return done.stderr
    return "" if np.array_equal(np.load(tilec.folder / "y.npy"), kernel.reference(**inputs)) else WRONG_RESULT


@pytest.mark.parametrize("name", FAULTS)
def test_fault_is_found(tilec, simulator, name):
    fault = FAULTS[name]
    flags = fault.kernel.flags.split()

    def finish(tir):
        (tilec.folder / "k.tir").write_text(tir)
        return tilec("k.tir", *flags).stdout

    def plant(text):
        changed = re.sub(fault.pattern, fault.replacement, text, flags=re.MULTILINE)
        assert changed != text, f"nothing matches {fault.pattern}"
        return changed

    (tilec.folder / "k.tile").write_text(fault.kernel.source)
    tir = tilec("k.tile", "--variant=fast", "--emit-ir=sync", *flags).stdout
    sound = finish(tir)
    faulty = finish(plant(tir)) if fault.form == "tir" else plant(sound)
    assert complaints(tilec, simulator, fault.kernel, sound) == ""
    found = complaints(tilec, simulator, fault.kernel, faulty)
    assert re.search(fault.report, found), found


def test_debug_turns_an_endless_wait_into_a_trap(tilec, simulator):
    """No slot ever fills, and before the simulator gives up, the kernel's own watchdog names its line."""
    (tilec.folder / "k.tile").write_text(TMA.source)
    sound = tilec("k.tile", "--variant=fast", "--debug").stdout
    assert complaints(tilec, simulator, TMA, sound) == ""
    fault = FAULTS["too many bytes"]
    (tilec.folder / "k.ptx").write_text(re.sub(fault.pattern, fault.replacement, sound))
    done = tilec("run", "k.ptx", "a=a.npy", "b=b.npy", env={"TILEC_CUDA_DRIVER": simulator}, status=1)
    assert re.search(r"k\.tile:[45]\b.*a barrier did not complete", done.stderr), done.stderr
