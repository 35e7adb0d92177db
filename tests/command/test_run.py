"""Arguments of `tilec run`, on the interpreter."""

import re
from pathlib import Path

import numpy as np
import pytest


def test_fills_inputs_with_seeded_values(cpu):
    runs = []
    for _ in range(2):
        assert not cpu("scale.tile", "M=20", "N=33", "gain=-2", "--save", "x=x.npy", "--save", "y=y.npy").stdout
        runs.append(np.load("x.npy"))
    assert np.array_equal(*runs)
    assert -1 <= runs[0].min() < -0.9 < 0.9 < runs[0].max() <= 1
    assert np.array_equal(np.load("y.npy"), -2 * runs[0])


def test_inputs_differ_and_outputs_are_poisoned(cpu):
    Path("k.tile").write_text(
        "kernel k(a: i32[9], b: i32[9], out f: bf16[2], out n: u16[2]) { grid i in 0..1 { f[0] = 1; n[0] = 1; } }"
    )
    cpu("k.tile", *(f"--save={name}={name}.npy" for name in "abfn"))
    assert np.load("a.npy").tolist() != np.load("b.npy").tolist()
    np.testing.assert_array_equal(np.load("f.npy"), [1, np.nan])
    assert np.load("n.npy").tolist() == [1, 0xA5A5]


@pytest.fixture
def scalar(cpu):
    Path("k.tile").write_text("kernel k<T = i32>(s: T, out y: T[1]) { grid i in 0..1 { y[0] = s; } }")
    return lambda element, text, **options: cpu("k.tile", f"-DT={element}", f"s={text}", "--save=y=y.npy", **options)


@pytest.mark.parametrize(
    ("element", "text", "value"),
    [
        ("bool", "true", True),
        ("bool", "false", False),
        ("i8", "-128", -128),
        ("i32", "+010", 10),
        ("i64", str(-(2**63)), -(2**63)),
        ("u64", str(2**64 - 1), 2**64 - 1),
        ("f32", "-0", -0.0),
        ("f32", "25e-2", 0.25),
        ("bf16", "257", 256.0),
        ("f64", str(10**30), 1e30),
        ("f16", "-inf", -np.inf),
    ],
)
def test_scalar(scalar, element, text, value):
    scalar(element, text)
    assert repr(np.load("y.npy").item()) == repr(value)


@pytest.mark.parametrize(
    ("element", "text"),
    [
        ("i8", "128"),
        ("u64", "-1"),
        ("u64", str(2**64)),
        ("i64", str(-(2**63) - 1)),
        ("i32", "1.5"),
        ("i32", "true"),
        ("i32", "0x10"),
        ("bool", "2"),
        ("f32", "1,5"),
        ("f64", "1e999"),
    ],
)
def test_scalar_that_does_not_fit(scalar, element, text):
    assert text in scalar(element, text, status=1).stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("M=1 gain=1", "N"),
        ("M=1 N=1", "gain"),
        ("M=-1 N=1 gain=1", "-1"),
        ("x=x.npy M=7 gain=1", "7"),
        ("x=x.npy gain=1 B=8", "knobs are set with -D"),
        ("x=absent.npy gain=1", "absent.npy"),
        ("x=3 gain=1", "takes a file"),
        ("x=x.npy gain=x.npy", "is a scalar"),
        ("M=100000000 N=100000000 gain=1", "memory for 'x'"),
        (f"M={2**62} N={2**62} gain=1", "x"),
    ],
)
def test_wrong_arguments(cpu, words, message):
    np.save("x.npy", np.ones((2, 3), "f4"))
    assert message in cpu("scale.tile", *words.split(), status=1).stderr.removeprefix("error: ")


def test_stored_ir_picks_among_its_choices(tilec, cpu):
    Path("k.tile").write_text(
        "kernel k<B = next_pow2(N) in [4, 8]>(x: i32[N], out y: i64[1]) { grid i in 0..1 { y[0] = B; } }"
    )
    tilec("k.tile", "--emit-ir", "-o", "k.tir")
    for extent, choice in (3, 4), (7, 8):
        cpu("k.tir", f"N={extent}", "--save=y=y.npy")
        assert np.load("y.npy").item() == choice
    assert "128" in cpu("k.tir", "N=100", status=1).stderr


def test_print_and_time(cpu):
    Path("k.tile").write_text("kernel k(n: i32) { grid i in 0..2 { print(i + n); } }")
    assert re.fullmatch(r"5\n6\ntime: [\d.]+ us on the interpreter\n", cpu("k.tile", "n=5", "--time").stdout)


def test_no_driver(tilec):
    done = tilec("run", "copy.tile", "M=1", "N=1", env={"TILEC_CUDA_DRIVER": "./absent.so"}, status=1)
    assert "absent.so" in done.stderr
    assert "--device=cpu" in done.stderr
