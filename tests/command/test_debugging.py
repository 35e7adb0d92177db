"""What helps to debug a kernel on the device: `assert` under --debug, `print`, and line information."""

import re
from pathlib import Path

import numpy as np
import pytest

CHECKED = """import "checks.tile";
kernel k(x: i32[N], out y: i32[N]) {
    grid i in 0..N by 64 {
        let v = x[i +: 64];
        assert(v < 100, "100% of x is \\"small\\"");
        y[i +: 64] = doubled(v);
    }
}
"""
CHECKS = """fn doubled(v) {
    assert(v >= 0, "no negatives");
    return v * 2;
}
"""


@pytest.fixture
def cuda(tilec, simulator):
    Path("k.tile").write_text(CHECKED)
    Path("checks.tile").write_text(CHECKS)
    return lambda *words, **options: tilec("run", *words, env={"TILEC_CUDA_DRIVER": simulator}, **options)


def save_x(last):
    np.save("x.npy", np.array([*range(99), last], dtype="i4"))


@pytest.mark.parametrize(
    ("last", "place", "text"), [(100, "k.tile:5", '100% of x is "small"'), (-1, "checks.tile:2", "no negatives")]
)
def test_a_failed_assert_names_its_line_and_text(cuda, last, place, text):
    save_x(last)
    for device in "cuda", "cpu":
        done = cuda("k.tile", "x=x.npy", "--debug", f"--device={device}", "--save=y=y.npy", status=1)
        assert any(f"{place}:" in line and text in line for line in done.stderr.splitlines()), done.stderr
        assert not Path("y.npy").exists()


@pytest.mark.parametrize(("last", "flags"), [(7, ["--debug"]), (100, [])], ids=["holds", "is off"])
def test_an_assert_changes_nothing_when_it(cuda, last, flags):
    save_x(last)
    assert cuda("k.tile", "x=x.npy", *flags, "--save=y=y.npy").stderr == ""
    assert np.array_equal(np.load("y.npy"), 2 * np.load("x.npy"))


PRINTS = {
    "text": ('print("100%d \\"sure\\" {%s}");', '100%d "sure" {%s}'),
    "integers": ("print(n, i8(n), u8(n), u64(n), n < 0);", "-3 -3 253 18446744073709551613 true"),
    "floats": ("print(f16(n) / 2, bf16(n), f32(n) / 0, f64(n) * 1e100, e4m3(n));", "-1.5 -3 -inf -3e+100 -3"),
    "short tile": ("print(arange(3) + i32(n), arange(2) > 0);", "[-3, -2, -1] [false, true]"),
    "long tile": ("print(arange(300) + i32(n));", str(list(range(-3, 297)))),
    "transposed tile": ("print(reshape(arange(6), [2, 3]).T);", "[0, 3, 1, 4, 2, 5]"),
    "many values": (f"print({', '.join(f'n + {i}' for i in range(40))});", " ".join(map(str, range(-3, 37)))),
    "loop": ("for i in n..0 { print(sum(arange(256) * i32(i))); }", "-97920\n-65280\n-32640"),
}


@pytest.mark.parametrize("name", PRINTS)
def test_print_agrees_with_the_interpreter(cuda, name):
    statement, expected = PRINTS[name]
    Path("p.tile").write_text(f"kernel p(n: i64) {{ grid _ in 0..1 with warps = 4 {{ {statement} }} }}")
    assert cuda("p.tile", "n=-3").stdout == cuda("p.tile", "n=-3", "--device=cpu").stdout == expected + "\n"


def test_print_happens_once_a_point_and_once_outside_a_grid(cuda):
    Path("p.tile").write_text('kernel p(n: i64) { print("first"); grid i in 0..n with warps = 2 { print(i); } }')
    first, *rest = cuda("p.tile", "n=5").stdout.split()
    assert (first, sorted(rest)) == ("first", list("01234"))


def test_lineinfo_ties_instructions_to_their_lines(tilec, cuda):
    ptx = tilec("k.tile", "--lineinfo", "--debug", "--variant=fast").stdout
    files = {number: Path(path).name for number, path in re.findall(r'\.file\s+(\d+) .*"(.+)"', ptx)}
    places = {"ld.global": set(), "st.global": set(), "call.uni": set()}
    for stretch in re.split(r"\.loc\s+", ptx)[1:]:
        file, line = stretch.split()[:2]
        for instruction, found in places.items():
            if instruction in stretch:
                found.add(f"{files[file]}:{line}")
    assert places == {"ld.global": {"k.tile:4"}, "st.global": {"k.tile:6"}, "call.uni": {"k.tile:5", "checks.tile:2"}}
