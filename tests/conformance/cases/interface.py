"""Source files, knobs, arguments and the command line."""

import numpy as np
from conformance.kit import Case, Holds, array, normal, ramp, rounded

DOUBLE = """// Doubles a vector.
kernel double<B = 16>(x: i32[N], out y: i32[N]) {
    /* Each point takes
       B elements. */
    grid i in 0..N by B {
        y[i +: B] = 2 * x[i +: B]; // the ragged end is clipped
    }
}
"""
X = ramp(21)


def case_encoding():
    for label, source in {
        "crlf": DOUBLE.replace("\n", "\r\n"),
        "cr": DOUBLE.replace("\n", "\r"),
        "bom-tabs-unicode": "\ufeff"
        + DOUBLE.replace("    ", "\t").replace("Doubles", "größer ×2 行列 🙂").replace("Each", "é ∑"),
        "no-final-newline": DOUBLE + "// ends here",
        "dense": "kernel k<B=16>(x:i32[N],out y:i32[N]){grid i in 0..N by B{y[i+:B]=x[i+:B]/**/-(-x[i+:B]);}}",
    }.items():
        yield Case(source, dict(x=X), dict(y=2 * X), label)


def case_unreserved_words():
    source = """
kernel words(role: i32[N], out out: i32[N]) {
    grid rows in 0..N by 8 with order = rows {
        let (stages, shared, inout) = (2, 1, 0);
        for warps in 0..1 with stages = stages { out[rows +: 8] = role[rows +: 8] * stages + shared + inout; }
    }
}"""
    yield Case(source, dict(role=X), dict(out=2 * X + 1))


def case_imports():
    source = """
import "lib/scale.tile";
import "lib/base.tile";
kernel imports(out y: i32[2]) { grid _ in 0..1 { y[0] = BASE; y[1] = scale(3); } }"""
    scale = 'import "base.tile";\nfn scale(x) { return x * BASE; }\n'

    def using(base, then=None):
        files = {"lib/scale.tile": scale, "lib/base.tile": f"const BASE = {base};\n", "base.tile": "const BASE = -1;\n"}
        return Case(source, {}, dict(y=array([base, 3 * base], "i32")), files=files, then=then)

    yield using(41, then=using(42))


def case_knobs():
    source = """
const BIAS = 1;
fn same(x) { return x; }
fn negated(x) { return -x; }
kernel knobs<T = i32, B = 4 in [4, 8], WIDE = 2 * B, GAIN = 1.0, ON = true, F = same, SHAPE = [2, 3]>(out y: T[5]) {
    grid _ in 0..1 {
        y[0] = WIDE; y[1] = T(GAIN * 4); y[2] = T(ON); y[3] = F(BIAS); y[4] = T(sum(full(SHAPE, 1, i32)));
    }
}"""
    yield Case(source, {}, dict(y=array([8, 4, 1, 1, 6], "i32")), "defaults")
    defines = dict(T="f16", B=8, GAIN=-2.5, ON=False, F="negated", SHAPE="[5,7]", BIAS=3)
    yield Case(source, {}, dict(y=array([16, -10, 0, -3, 35], "f16")), "overridden", defines)


def case_knobs_follow_arguments():
    source = """
kernel follow<D = 4, B = next_pow2(N) in [4, 32]>(x: i32[N, D], out y: i64[2]) {
    grid _ in 0..1 { y[0] = sum(x[0 +: B, :]); y[1] = 100 * B + D; }
}"""
    yield Case(source, dict(x=ramp((21, 3))), dict(y=array([2016, 3203], "i64")), "run")
    yield Case(source, dict(x=ramp((21, 3))), label="define-comes-first", defines=dict(D=4), status=1)
    yield Case(source, label="ahead-of-time", defines=dict(D=3))


def case_scalar_value_keeps_its_type():
    source = (
        "kernel widened(n: i32, out y: i64[2]) { grid _ in 0..1 { y[0] = i64(n) << 33; y[1] = n * 0x4000_0000 * 4; } }"
    )
    for n in 0, 1, -16:
        yield Case(source, dict(n=n), dict(y=array([n << 33, 0], "i64")), n)


def case_shapes():
    source = """
const PAIR = 2;
kernel shaped(edges: i32[N + 1], x: i32[N, PAIR], out y: i32[2 * N], out z: i64[W]) {
    assert(N % 3 == 0, "whole triples");
    grid i in 0..N {
        y[2 * i +: 2] = x[i, :] + edges[i + 1];
        if i == 0 { z[0 +: 8] = W; }
    }
}"""
    args = dict(edges=ramp(4), x=ramp((3, 2)), W=5)
    yield Case(source, args, dict(y=array([3, 4, 6, 7, 9, 10], "i32"), z=array([5] * 5, "i64")), "good")
    for label, change in {
        "formula": dict(edges=ramp(3)),
        "constant": dict(x=ramp((3, 3))),
        "rank": dict(x=ramp((3, 2, 1))),
        "assertion": dict(edges=ramp(5), x=ramp((4, 2))),
        "not-an-array": dict(x=b"\x93NUMPY\x01"),
    }.items():
        yield Case(source, args | change, label=label, status=1)


def case_narrow_floats_in_files():
    source = """
kernel files(a: bf16[N], b: e4m3[N], c: e5m2[N], out x: bf16[N], out y: e4m3[N], out z: e5m2[N]) {
    grid i in 0..N by 32 { x[i +: 32] = a[i +: 32]; y[i +: 32] = b[i +: 32]; z[i +: 32] = c[i +: 32]; }
}"""
    a, b, c = normal(99, "f64"), normal(99, "f16", 1) * 50, normal(99, "f32", 2) * 1000
    yield Case(source, dict(a=a, b=b, c=c), dict(x=rounded(a, "bf16"), y=rounded(b, "e4m3"), z=rounded(c, "e5m2")))


def case_missing_input_is_seeded():
    yield Case(
        DOUBLE,
        dict(N=300),
        dict(y=Holds("even and varied", lambda y: not (y % 2).any() and len(np.unique(y)) > 1)),
        repeat=2,
    )


def case_command_line():
    two = DOUBLE + DOUBLE.replace("double", "triple").replace("2 *", "3 *")
    yield Case(two, dict(x=X), dict(y=3 * X), "kernel", flags=["--kernel=triple"])
    yield Case(two, dict(x=X), label="no-such-kernel", flags=["--kernel=other"], status=1)
    yield Case(DOUBLE, dict(x=X), dict(y=2 * X), "tir", via="tir")
    yield Case(DOUBLE, dict(x=X), dict(y=2 * X), "ptx", via="ptx")
    yield Case(DOUBLE, dict(x=X), dict(y=2 * X), "check-and-time", gpu_flags=["--check", "--time"])
    yield Case(DOUBLE, dict(x="absent.npy"), label="missing-file", status=1)
    for word in "kernel.tile", "--help", "--help-hidden":
        yield Case(DOUBLE, label=("prints", word.lstrip("-")), command=[word])
    yield Case(DOUBLE, label="unknown-flag", flags=["--no-such-flag"], status=2)
