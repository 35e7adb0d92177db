"""Faulty programs: each message has its place, and names its cause. A § marks the place in the source."""

import pytest

FRAME = """kernel k(x: f32[N], m: f16[16, 32], n: i32, out y: f16[N], out z: i32[8]) {{
    var outer = 0;
    grid i in 0..N by 8 {{
        let (t, k) = (x[i +: 8], arange(8));
        {}
    }}
}}
fn one(a, b = 2) {{ return a; }}
fn none_back() {{}}
"""

IN_GRID = {
    "let a = (1 + §;": "expected an expression, but found ';'",
    "let §by = 1;": "the reserved word 'by'",
    "let a = §.5;": "a digit on both sides",
    "let a = §5.;": "a digit on both sides",
    "let a = §1.0f;": "take no suffix",
    "let a = §18446744073709551616;": "does not fit in 64 bits",
    "let a = §1e999;": "too large for f64",
    'print("a§\\q");': "escape is unknown",
    'print(§"abc);': "not closed on its line",
    "§/* never": "never closed",
    "let a = 1§": "expected ';' after the statement",
    "let a = 0 < n §< 9;": "do not chain",
    "let a = t[0§:4];": "start +: length",
    "let a§: f32 = 1;": "takes its type from its value",
    "§break;": "outside any loop",
    "§grid j in 0..1 {}": "not in a fn or another grid",
    "§const C = 1;": "write 'let'",
    "let a = §missing + 1;": "unknown name 'missing'",
    "let a = §t[:, None];": "a new axis is written 'none'",
    "let a = §dot(t, t);": "write a @ b",
    "let a = §t.sum();": "there are no methods",
    "let a = n§ // 2;": "'/' divides integers",
    "let a = n > 0 §and n < 9;": "&&, || and !",
    "let a = not §n;": "&&, || and !",
    "let a = t *§* 2;": "write pow(a, b)",
    "let a = §auto * 2;": "it can be a knob's whole default",
    "let a = §_real(t);": "unknown name '_real'",
    "§t = t + 1;": "not a var",
    "§fresh = 1;": "declare it with 'var",
    "§outer += 1;": "declared outside the grid",
    "var v = t; §v[0] = 1.0;": "cannot be changed in place",
    "var v = 0.0; §v = t;": "is a scalar, but got a tile f32[8]",
    "var v = k; §v = i;": "write i32(...)",
    "var v = 0; §v = 0.5;": "write i64(...)",
    "§var v = f32;": "name it with 'let'",
    "§let (a, b, c) = (1, 2);": "3 names",
    "§let a = none_back();": "gives no value",
    "§return 1;": "returns no value",
    "§x[i +: 8] = t;": "'x' is read-only",
    "§y[i +: 8] = t;": "is f16, but got a tile f32[8]",
    "§z[0 +: 4] = k;": "has shape [4]",
    "let a = §m[0];": "has 2 axes, but 1 subscript is given",
    "let a = x[§0 +: n];": "must be known at compile time",
    "let a = x[§:];": "':' needs an extent",
    "let a = x[§0..8];": "belongs in a view",
    "let a = x[§t];": "must hold integers",
    "let a = &x[§0 +: 8];": "a view takes scalars",
    "let a = §&t[:];": "only a tensor has views",
    "let a = §m[k, none, k];": "must be adjacent",
    "let a = §[1, 2][2];": "from -2 to 1",
    "let a = §x + 1;": "load a tile from it",
    "var v = &y[0..4]; §if n > 0 { v = &m[0, :]; }": "same axes of one tensor",
    "let a = §t + arange(7);": "[8] and [7] do not broadcast",
    "let a = §zeros([1, 1, 1, 1, 1, 2], f32);": "6 axes, and the limit is 5",
    "let a = §zeros([0], f32);": "from 1 to",
    "let a = §f16(t) + bf16(t);": "cannot mix f16 with bf16",
    "let a = §k + u32(k);": "signed type is wider",
    "let a = §(k > 2) + 1;": "as in i32(x)",
    "let a = §u8(k) + 256;": "256 does not fit in u8",
    "let a = §f16(t) * 70000;": "70000 does not fit in f16",
    "let a = §u8(-1);": "-1 does not fit in u8",
    "let a = §u64.max + 1;": "neither i64 nor u64",
    "let a = §e4m3(t) + e4m3(t);": "no arithmetic",
    "let a = §t & 1;": "integers or bools",
    "let a = §k && k;": "works on bools",
    "let a = §~(k > 0);": "works on integers",
    "let a = §t.T;": "at least two axes",
    "let a = §t.size;": "no .size",
    "let a = §f32 == 1;": "cannot compare the type f32",
    "let a = §m[:, :] @ m[:, :];": "is a .T missing?",
    "let a = §m[:, :] @ f32(m[:, :]).T;": "they are f16 and f32",
    "let a = §i32(m[:, :]) @ i32(m[:, :]).T;": "floats or 8-bit integers",
    "let a = §reshape(t, [3, 3]);": "9 elements of 8",
    "let a = §permute(m[:, :], [0, 0]);": "axis 0 twice",
    "let a = §concat(m[:, :], t, 0);": "other axes must agree",
    "let a = §take(m[:, :], k, 0);": "same rank",
    "let a = §bitcast(t[0 +: 3], f64);": "whole number of f64",
    "let a = §unpack4(k);": "u8 or i8",
    "let a = §sum(t, 1);": "an axis of [8] must be from -1 to 0",
    "let a = §max(t, t);": "write maximum(a, b)",
    "let a = §any(k);": "works on bools",
    "let a = §reduce(one, (t, k), keep = 1);": "true or false",
    "let a = §scan(pow, k, 0);": "the function's result is i32",
    "let a = §topk(t, 9, 0);": "in topk: the number to keep must be from 1 to 8, but it is 9",
    "let a = §argsort(k > 0, 0);": "in argsort: it works on numbers",
    "let a = §argsort(t, 1);": "in argsort: an axis of [8]",
    "let a = §sort((t, k[0 +: 4]), 0);": "do not broadcast to the keys' shape, [8]",
    "let a = §sort((t, x), 0);": "in sort: each of the values",
    "let a = §sort(t, 0, descending = 1);": "in sort:",
    "let a = §histogram(t, 4);": "histogram works on integers",
    "let a = §histogram(k, 0);": "the number of bins must be from 1",
    "let a = §histogram(k, n);": "the number of bins must be",
    "let a = §histogram(k, 4, mask = k);": "a mask works on bools",
    "let a = §histogram(k, 4, mask = k[0 +: 4] > 0);": "does not broadcast to [8]",
    "let a = §histogram(k, 4, axis = 1);": "an axis of [8]",
    "let a = §softmax(t, 3);": "in softmax: an axis of [8]",
    "let a = §sigmoid(k > 0);": "in sigmoid:",
    "let a = §n(1);": "only a function or a type",
    "let a = §one();": "one(a, b) lacks 'a'",
    "let a = one(1, 2, §3);": "too many arguments",
    "let a = one(1, a = §2);": "'a' is given twice",
    "let a = sum(t, dim = §0);": "sum(x, axis, keep) has no parameter 'dim'",
    "let a = load(§t);": "subscripted tensor",
    "let a = §load(x[i +: 8], mask = k);": "a mask works on bools",
    "§atomic_min(y[0], 1);": "and f32, but not on f16",
    "atomic_add(z[0], 1, order = §strict);": "relaxed, acquire, release or acq_rel",
    "let s = §scratch([8], f32);": "outside any grid",
    "if §k > 2 { return; }": "any() or all()",
    "while §n { break; }": "must be a bool scalar",
    "for j in 0..§1.5 {}": "an integer scalar",
    "§static for j in 0..n {}": "known at compile time",
    "for j in 0..n with §warps = 4 {}": "an option of a kernel or a grid",
    "for j in 0..n with §depth = 4 {}": "unknown option 'depth'; a for takes stages, unroll",
    "for j in 0..n with §stages = 0 {}": "from 1 to",
    "for j in 0..n with stages = 2, §stages = 3 {}": "given twice",
    "let a = t with §place = global;": "registers or shared",
    "§let a = t with split = [2, 2];": "an entry for each axis",
    '§assert(k.shape[0] == 9, "nine");': "assertion failed: nine",
}

GRID = "grid _ in 0..1 {}"
USE = "kernel k(n: i32) { grid _ in 0..1 { let a = %s; } }"
LISTS = "kernel k(x: [L] f32[each N]) { %s }"

WHOLE_FILES = {
    f"kernel k(x: f32[§each N]) {{ {GRID} }}": "'each' belongs in the shape of a list's items",
    f"kernel k(§x: [L] e2m1[each N]) {{ {GRID} }}": "a list cannot hold e2m1",
    f"kernel k(x: [L] f32§) {{ {GRID} }}": "the shape of the list's items",
    f"kernel k<D = 4>(x: [L] f32[each §D]) {{ {GRID} }}": "'each' needs an extent",
    f"kernel k(x: [L] f32[each N], y: [L] f32[§N]) {{ {GRID} }}": "has 'each' in one item's shape, and lacks it",
    f"kernel k(§x: [L] f32[1, 1, 1, 1, 1, 1, 1, 1]) {{ {GRID} }}": "items have 8 axes, and the limit is 7",
    LISTS % "grid t in 0..L { let a = §x[t, 0 +: 4]; }": "takes one subscript, which picks an item",
    LISTS % "grid t in 0..L { let a = §x[arange(2)]; }": "the subscript that picks an item",
    LISTS % "grid t in 0..L { let a = §x.shape; }": "the list 'x' has no .shape; pick an item first",
    LISTS % "grid t in 0..L { §x[t][0] = 1; }": "an item of 'x' is read-only",
    LISTS % "grid t in 0..L { let a = §item_start(L, t); }": "an extent that a list declares with 'each'",
    LISTS % "grid i in 0..§N[0] {}": "known only inside a grid",
    LISTS % "grid t in 1..L, i in 0..§N[t] {}": "'t' must run over the whole list",
    LISTS % "grid t in 0..L, i in 0..N[t], j in 0..§N[t] {}": "only one range of a grid",
    LISTS % "§grid t in 0..L, i in 0..N[t] with cluster = [1, 2] {}": "cannot have a 'cluster'",
    "§let a = 1;": "expected 'kernel', 'fn', 'const' or 'import'",
    'import §"absent.tile";': "cannot read 'absent.tile': No such file",
    "const A = 1; fn §A() {}": "'A' is defined twice",
    "const A = B; const B = §A;" + USE % 1: "'A' depends on itself",
    "const A = §arange(4);" + USE % 1: "must be known at compile time",
    "fn f(v) { return §f(v); }" + USE % "f(n)": "cannot recurse",
    "fn f() { return §n; }" + USE % "f()": "a fn sees only its parameters",
    "fn §f(v) { if v > 0 { return 1; } }" + USE % "f(n)": "can also reach its end",
    "fn f(v) { §if v > 0 { return f16; } else { return f32; } }" + USE % "f(n)": "the type f16 on one path",
    "fn f(a, b) { print(a); return a; }" + USE % "§reduce(f, arange(4))": "combines single elements",
    f"kernel k<N = 1>(§N: i32) {{ {GRID} }}": "'N' is defined twice",
    "kernel §k(n: i32) { let a = 1; }": "has no grid",
    f"kernel k(x: §float[N]) {{ {GRID} }}": "unknown name 'float'",
    f"kernel k(out §n: i32) {{ {GRID} }}": "a tensor of shape [1]",
    f"kernel k(x: f32[§M + 1]) {{ {GRID} }}": "unknown name 'M'",
    f"kernel k(§x: f32[-1]) {{ {GRID} }}": "cannot be negative",
    f"kernel k(x: f32[N], §y: f32[i64(log2(N))]) {{ {GRID} }}": "the launcher must compute",
    f"kernel k(x: f32[N] if §N > 0) {{ {GRID} }}": "known at compile time",
    f"kernel k<B = §next_pow2(N)>(x: f32[N]) {{ {GRID} }}": "give -D B=",
    f"kernel k<B = §i64(exp(N)) in [1, 2]>(x: f32[N]) {{ {GRID} }}": "by computing its default",
    f"kernel k<§B = 1 in []>(x: f32[N]) {{ {GRID} }}": "one or more values",
    f"kernel k(x: f32[N]) {{ let a = §x[0]; {GRID} }}": "only inside a grid",
    f"kernel k(x: f32[N]) {{ §return; {GRID} }}": "here there is neither",
    "kernel k(x: f32[N]) { grid i in 0..N by §-1 {} }": "must be positive",
    "kernel k(x: f32[N]) { grid i in 0..N, j in 0..§i {} }": "a grid's ranges cannot use its variable 'i'",
    "kernel k(x: f32[N]) with cluster = [2, 1] { §grid i in 0..N {} }": "which has 1, but it has 2",
    f"kernel k(x: f32[N]) with §order = grouped {{ {GRID} }}": "rows, columns or grouped(n)",
}

WARNINGS = {
    "let a = §max(t, 0);": "maximum(x, 0)",
    "§y[0] = 2 * x.shape[0];": "an i64 extent becomes f16",
    "let a = t[§-1];": "a negative subscript is out of range",
    "§z[0] == 1;": "not used",
    "§for j in 0..n with stages = 2 { if j > 3 { break; } }": "can end it early",
    "§static for j in 0..2 with unroll = 2 {}": "it is unrolled",
    "§let a = 4 with place = shared;": "have no effect",
}


def place_of(source):
    lines = source[: source.index("§")].split("\n")
    return f"k.tile:{len(lines)}:{len(lines[-1]) + 1}"


def expect_one_error(language, source, cause):
    errors = [line for line in language.refuse(source.replace("§", "")) if ": error: " in line]
    assert len(errors) == 1, errors
    assert errors[0].startswith(f"{place_of(source)}: error: ")
    assert cause in errors[0]


def test_the_frame_is_sound(language):
    assert language.lower(FRAME.format("let a = max(t, axis = 0) + f16(N) + f16(i);")).stderr == ""


@pytest.mark.parametrize("line", IN_GRID)
def test_a_faulty_statement(language, line):
    expect_one_error(language, FRAME.format(line), IN_GRID[line])


@pytest.mark.parametrize("source", WHOLE_FILES)
def test_a_faulty_file(language, source):
    expect_one_error(language, source, WHOLE_FILES[source])


@pytest.mark.parametrize("line", WARNINGS)
def test_a_warning(language, line):
    source = FRAME.format(line)
    message = language.lower(source.replace("§", "")).stderr.splitlines()[0]
    assert message.startswith(f"{place_of(source)}: warning: ")
    assert WARNINGS[line] in message


def test_advice_comes_only_where_it_fits(language):
    assert language.refuse(FRAME.format("let a = n // the count"))[0].endswith("but found '}'")
    assert language.refuse(FRAME.format("var v = 0; v += sum(t);"))[1].endswith("must start as one, such as 0.0")
    assert language.refuse(FRAME.format("var v = 0; v = true;"))[1].endswith("is declared here")
    assert language.lower(FRAME.format("static for j in 0..2 { let a = x[j - 1] + x[-1 +: 8]; }")).stderr == ""


def places(messages):
    return [" ".join(message.split()[:2]) for message in messages]


def test_one_run_finds_several_syntax_errors(language):
    source = """fn f(a b) { return a; }
kernel k(n: i32) {
    grid _ in 0..1 {
        let a = ;
        if n > { let hidden = ; } else { }
        let b = 1
        let c = f(1, [2, 3);
    }
}
const = 4;"""
    errors = [line for line in places(language.refuse(source)) if "error" in line]
    assert [error.split(":")[1] for error in errors] == ["1", "4", "5", "6", "7", "10"]


def test_an_unclosed_bracket_is_pointed_at(language):
    source = "fn f(a) {\n    if a {\n    return (a +\n        1;\n}\nkernel k(n: i32) { grid _ in 0..1 {} }"
    assert places(language.refuse(source)) == [
        "k.tile:4:10: error:",
        "k.tile:3:12: note:",
        "k.tile:5:2: error:",
        "k.tile:1:9: note:",
    ]


def test_one_run_finds_several_faults_and_no_echoes(language):
    source = FRAME.format("let a = absent;\nlet b = a + t;\nz[0] = sum(b);\nz[1] = t;\nlet c = k + u32(k);")
    assert places(language.refuse(source)) == ["k.tile:5:17: error:", "k.tile:8:1: error:", "k.tile:9:9: error:"]


def test_an_error_in_a_fn_notes_each_call(language):
    source = "fn inner(a) { return gelu(a); }\nfn outer(a) { return inner(a); }\n" + USE % "outer(true)"
    messages = language.refuse(source)
    assert places(messages) == ["k.tile:1:22: error:", "k.tile:2:22: note:", "k.tile:3:45: note:"]
    assert "in 'outer', called here" in messages[2]
