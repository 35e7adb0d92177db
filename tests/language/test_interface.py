"""Files, imports, knobs, and what is checked at launch."""

import re

import numpy as np
import pytest

FILL = "kernel k(out y: i64[1]) {{ grid _ in 0..1 {{ y[0] = {}; }} }}\n"
PLAIN = '// größer\nkernel k(out y: i32[1]) {\n    /* a\n  b */ grid _ in 0..1 {\n        print("é");\n    }\n}\n'


@pytest.mark.parametrize(
    "saved, cause",
    [
        (PLAIN.encode("utf-16"), "1:1: error: the byte 0xFF here is not valid UTF-8; save the file as UTF-8"),
        (PLAIN.encode("utf-16-be"), "1:1: error: a NUL byte stands here; save the file as UTF-8"),
        (PLAIN.encode("utf-32"), "save the file as UTF-8"),
        (PLAIN.encode("latin-1"), "1:6: error: the byte 0xF6 here is not valid UTF-8"),
        (PLAIN.encode() + b"\xc3", "not valid UTF-8"),
        (PLAIN.encode() + b"// \xed\xa0\x80", "not valid UTF-8"),
        (PLAIN.encode() + b"// \xf4\x90\x80\x80", "not valid UTF-8"),
        (PLAIN.replace("grid", "gr\0id"), "4:10: error: a NUL byte"),
        (PLAIN.replace('"é"', "“é”"), "5:15: error: a curly quote (U+201C)"),
        (PLAIN.replace("in 0", "in\u00a00"), "a non-breaking space (U+00A0)"),
        (PLAIN.replace("0..1", "\u22121..1"), "a typographic minus"),
        (PLAIN.replace("y:", "ÿ:"), "a non-ASCII character (U+00FF)"),
        ("", "this file has no kernel"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_unreadable_text_names_its_cause(language, saved, cause):
    assert cause in language.refuse(saved)[0]


def test_a_file_is_imported_once_by_any_path(language):
    language.write('import "../k.tile"; import "./b.tile"; const A = B + 1;', "lib/a.tile")
    language.write('import "a.tile"; const B = 40; kernel ignored(x: nonsense) {}', "lib/b.tile")
    (language.folder / "link").symlink_to("lib")
    source = 'import "lib/a.tile"; import "link/b.tile"; import "lib/../lib/a.tile";\n' + FILL.format("A + B")
    assert language.run(source).tolist() == [81]
    assert language.run(source, "-D", "B=2 * 5").tolist() == [21]


def test_an_imported_file_does_not_see_its_importer(language):
    language.write("fn size(x) { return abs(x); }\nfn peek() { return MINE; }", "a.tile")
    head = 'import "a.tile"; const MINE = 1; fn abs(x) { return 0; } fn maximum(a, b) { return 0; }\n'
    assert language.run(head + FILL.format("size(-5) + next_pow2(3) + abs(9)")).tolist() == [9]
    assert language.refuse(head + FILL.format("peek()"))[0].startswith("a.tile:2:20: error: 'MINE' is defined in")


def test_definitions_are_expressions(language):
    source = "const C = 3;\nkernel k<A = 1, B = A + 1>(out y: i64[N]) { grid i in 0..N { y[i] = 100 * A + B; } }"
    assert language.run(source, "-D", "A=C * 2", N=1).tolist() == [607]
    assert language.run(source, "-D", "A=9", "-D", "A=4", "-D", "B=A * N", N=2).tolist() == [408, 408]
    assert "its knobs include A, B" in language.refuse(source, "-D", "D=1")[0]
    assert language.refuse(source, "-D", "A=1 +")[0].startswith("-D A:1:4: error: expected an expression")
    assert "depends on itself" in language.refuse(source, "-D", "C=C + 1")[0]


CHOOSING = """
fn width(n) { if n <= 4 { return 4; } return next_pow2(n); }
kernel k<B = width(N) in [4, 8], ODD = (N % 2 == 1) in [false, true]>(x: i32[N], out y: i64[1]) {
    grid _ in 0..1 { y[0] = 10 * B + i64(ODD); }
}"""


def run_stored(language, status=0, **extents):
    words = [f"{name}={value}" for name, value in extents.items()]
    return language.tilec("run", "k.tir", "--device=cpu", "--save", "y=y.npy", *words, status=status)


def test_each_choice_is_compiled_and_the_launcher_picks(language):
    stored = language.lower(CHOOSING).stdout
    assert stored.count("kernel k") == 4
    language.write(stored, "k.tir")
    for n, expected in (1, 41), (4, 40), (5, 81), (8, 80):
        run_stored(language, N=n)
        assert np.load(language.folder / "y.npy").tolist() == [expected]
    assert "16" in run_stored(language, status=1, N=9).stderr
    assert language.lower(CHOOSING, "-D", "B=64").stdout.count("kernel k") == 2


def test_known_arguments_need_no_list_of_choices(language):
    assert language.run(CHOOSING, N=9).tolist() == [161]
    source = "kernel k<S = [N, 2], G = log2(N)>(x: i32[N], out y: f64[1]) { grid _ in 0..1 { y[0] = S[0] + G; } }"
    assert language.run(source, N=8).tolist() == [11]


def test_an_absent_parameter_takes_its_extents_with_it(language):
    source = """kernel k<ON = false>(bias: i64[W] if ON, n: i64 if !ON, out y: i64[1]) {
        grid _ in 0..1 { if ON { y[0] = W; } else { y[0] = n; } } }"""
    assert language.run(source, n=7).tolist() == [7]
    assert language.run(source, "-D", "ON=true", W=3).tolist() == [3]
    assert "is not passed" in language.refuse(source.replace("= n;", "= W;"))[0]


def test_a_shape_may_use_a_scalar(language):
    assert language.run("kernel k(out y: i32[n], n: i32) { grid i in 0..n { y[i] = n; } }", n=2).tolist() == [2, 2]


def test_an_assert_that_the_launcher_can_decide_leaves_the_grid(language):
    source = """kernel k(n: i64, out y: i32[N]) {
    grid i in 0..N {
        for j in 0..n { if N > 2 { assert(N % 4 == 0, "whole fours"); } }
        if i > 9 { assert(N > 10, "on the device"); }
    }
}"""
    text = language.lower(source).stdout
    assert text.index("whole fours") < text.index(" grid ") < text.index("on the device")
    assert "whole fours" in language.launch(source, status=1, N=3, n=1).stderr
    for extent, trips in (4, 1), (2, 1), (3, 0):
        language.launch(source, N=extent, n=trips)


def test_a_run_time_grid_step_must_be_positive(language):
    source = "kernel k(n: i64, out y: i32[N]) { grid i in 0..N by n { y[i] = 1; } }"
    assert "must be positive" in language.launch(source, status=1, N=3, n=0).stderr
    language.launch(source, N=0, n=0)


def test_a_grid_overrides_its_kernels_options(language):
    source = """kernel k<P = true>(out y: i32[1]) with warps = 8, order = grouped(4), persistent = P {
        grid a in 0..1, b in 0..1 with order = rows, warps = 2 {}
        grid a in 0..1, b in 0..1 {}
    }"""
    first, second = (line for line in language.lower(source).stdout.splitlines() if " grid " in line)
    assert re.findall(r"(warps|persistent|order|group)\W+(\w+)", first) == [
        ("warps", "2"),
        ("persistent", "true"),
        ("order", "rows"),
    ]
    assert re.findall(r"(warps|group)\W+(\w+)", second) == [("warps", "8"), ("group", "4")]
