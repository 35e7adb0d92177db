"""Programs that must be refused, with the first error on a marked line."""

from conformance.kit import MARK, Case

FRAME = """fn one(x) { return x; }
%s
kernel faulty(x: f32[N], m: f16[16, 32], cube: i32[4, 4, 4], n: i32, out y: f16[N], out z: i32[8]) {
    %s
    grid i in 0..N by 8 {
        let t = x[i +: 8];
        let k = arange(8);
        %s
        z[:] = one(k);
    }
}
"""
IN_GRID = {
    "syntax": "let a = (1 + ;",
    "reserved-word": "let by = 1;",
    "bare-point": "let a = .5;",
    "chained-comparison": "let a = 0 < n < 9;",
    "unknown-name": "let a = missing + 1;",
    "out-of-scope": "if n > 0 { let a = 1; } z[0] = a;",
    "assign-to-let": "t = t + 1;",
    "assign-into-tile": "var v = t; v[0] = 1.0;",
    "var-changes-shape": "var v = 0.0; v = t;",
    "var-narrows": "var v = k; v = i;",
    "write-to-input": "x[i +: 8] = t;",
    "store-narrows": "y[i +: 8] = t;",
    "missing-subscript": "let a = m[0];",
    "run-time-length": "let a = x[0 +: n];",
    "whole-run-time-axis": "let a = x[:];",
    "range-outside-view": "let a = x[0..8];",
    "separated-gathers": "let a = cube[k, :, k];",
    "broadcast": "let a = t + arange(7);",
    "rank-six": "let a = zeros([1, 1, 1, 1, 1, 2], f32);",
    "empty-tile": "let a = zeros([0], f32);",
    "f16-with-bf16": "let a = f16(t) + bf16(t);",
    "signed-with-unsigned": "let a = k + u32(k);",
    "bool-arithmetic": "let a = (k > 2) + 1;",
    "literal-too-big": "let a = u8(k) + 256;",
    "e4m3-arithmetic": "let a = e4m3(t) + e4m3(t);",
    "product-types": "let a = m[:, :] @ f32(m[:, :]).T;",
    "tile-condition": "if k > 2 { return; }",
    "integer-condition": "while n { break; }",
    "run-time-static-for": "static for j in 0..n { z[j] = 0; }",
    "in-run-time-branch": "if n > 3 { y[i +: 8] = t; }",
    "failed-assertion": 'assert(k.shape[0] == 9, "nine");',
}


def frame(top="", outside="", inside=""):
    return FRAME % tuple(text and f"{text} {MARK}" for text in (top, outside, inside))


def case_frame_is_valid():
    yield Case(frame())


def case_in_grid():
    for label, line in IN_GRID.items():
        yield Case(frame(inside=line), label=label, status=1)


def case_elsewhere():
    yield Case(frame(outside="let first = x[0];"), label="load-outside-grid", status=1)
    yield Case(frame("fn spin(v) { return spin(v); }", inside="let a = spin(k);"), label="recursion", status=1)
    yield Case(frame("fn peek() { return n; }", inside="let a = peek();"), label="caller-names-are-hidden", status=1)
    yield Case(frame('import "absent.tile";'), label="missing-import", status=1)
    files = {"lib/bad.tile": f"\n\n\n\nconst A = 1 +* 2; {MARK}\n"}
    yield Case('import "lib/bad.tile";\n' + frame(), label="in-imported-file", files=files, status=1)
    source = "\ufeff/* é\n*/\n" + frame(inside="let a = missing;")
    yield Case(source.replace("\n", "\r\n"), label="line-with-crlf", status=1)
    source = f"kernel late<B = next_pow2(N)>(out y: i32[N]) {{ grid _ in 0..1 {{ y[0 +: B] = 1; }} }} {MARK}\n"
    yield Case(source, label="knob-needs-arguments", status=1)


def case_axis_mistaken_for_bound():
    yield Case(FRAME % ("", "", "y[i] = f16(max(t, 0));"), warns=True)
