"""What the command makes of a .tilebc file: its signature, its source lines, and the code that it gets."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

SOURCE = Path(__file__).with_name("kernels.py")


def line_of(text):
    [number] = [i for i, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line]
    return number


def parameters(ir):
    return [" ".join(each) for each in re.findall(r"%(\w+): (\w+(?:\[.*?\])?) = (?:tensor|scalar)", ir)]


@pytest.mark.parametrize("name", ["matmul", "matmul_by_pointers", "attention", "attention-one-head"])
def test_products_reach_wgmma_and_tma(tilec, exported, name):
    ptx = tilec(exported(name), "--variant=fast").stdout
    assert "wgmma.mma_async" in ptx and "cp.async.bulk.tensor" in ptx
    assert not re.search(r"mma\.sync|cp\.async\.c[ag]|ld\.global\S*\.v[24]", ptx)


@pytest.mark.parametrize("name", ["grouped_matmul", "gathered_matmul"])
def test_slices_and_gathered_rows_are_copied_for_wgmma(tilec, exported, name):
    ptx = tilec(exported(name), "--variant=fast").stdout
    assert "wgmma.mma_async" in ptx and "cp.async.cg" in ptx and "cp.async.bulk.tensor" in ptx


def test_pointers_become_boxes_without_masks(tilec, exported):
    ir = tilec(exported("matmul_by_pointers"), "--emit-ir=simplify", "--variant=fast").stdout
    assert re.findall(r"box = (\[.*?\])", ir) == ["[128, 64]", "[128, 64]", "[128, 128]"]
    assert not re.search(r"while|view|bool\[", ir)


def test_the_portable_form_stands_alone(tilec, exported):
    tilec(exported("attention"), "-o", "k.tir")
    stored, direct = (tilec(path, "--emit-ir=sync", "--variant=fast") for path in ("k.tir", exported("attention")))
    assert stored.stdout == direct.stdout


def test_only_written_arrays_are_inout(tilec, exported):
    assert re.findall(r"access = (\w+)", tilec(exported("saxpy"), "--emit-ir").stdout) == ["in", "inout"]


def test_the_symbol_gives_types_extents_and_aliasing(tilec, exported):
    assert "arg0 u32[?]" in parameters(tilec(exported("atomics"), "--emit-ir").stdout)
    ir = tilec(exported("nested_arguments"), "--emit-ir").stdout
    assert "kernel nested_arguments {" in ir and ir.count("aliased") == 1 and "arg0_shape0" not in ir


def test_the_body_gives_what_the_symbol_would(tilec, exported):
    renamed = tilec(exported("lookup-renamed"), "--emit-ir").stdout
    assert renamed.replace("my_lookup", "lookup") == tilec(exported("lookup"), "--emit-ir").stdout


def test_an_open_rank_needs_a_signature(tilec, exported):
    errors = tilec(exported("only_gathers"), status=1).stderr
    assert "cannot tell the arrays of 'gathers' from its body" in errors and "--signature=" in errors
    ir = tilec(exported("only_gathers"), "--signature=x: f32[?], n: i32, m: u32, y: f32[?]", "--emit-ir").stdout
    assert parameters(ir) == ["x f32[?]", "n i32", "m u32", "y f32[?]", "grid_x i32"]


@pytest.mark.parametrize(
    "signature, message",
    [
        (" ", "it makes 0 parameters, and the entry has 7"),
        ("x: f32[?], y: f32[?], s: f32, t: f32", "it makes 8 parameters, and the entry has 7"),
        ("x: f16[?], y: f32[?], s: f32", "'x' would take parameter 1, which is a pointer to f32"),
        ("x: f32[?, ?], s: f32", "'x' would take parameter 4, which is a pointer to f32"),
        ("x: f32[?], x: f32[?], s: f32", "two parameters named 'x_shape0'"),
        ("x: f32[?], y: f32[?], grid_x: f32", "two parameters named 'grid_x'"),
        ("x: float[?]", "--signature:1:4: error: expected a type such as f32, but found `float`"),
        ("x: f32[?]:[?, 1]", "'x' needs as many strides as extents"),
        ("x: f32[? ?]", "expected `,` or `]`"),
        ("x: f32[?,?,?,?,?,?,?,?,?]", "does not support arrays of more than 8 axes"),
    ],
)
def test_a_wrong_signature(tilec, exported, signature, message):
    assert message in tilec(exported("saxpy"), f"--signature={signature}", status=1).stderr


def test_only_bytecode_takes_a_signature(tilec, examples):
    assert "--signature is for a .tilebc file" in tilec(examples / "matmul.tile", "--signature=n: i32", status=1).stderr


def test_a_file_with_several_signatures_and_no_places(tilec, exported):
    assert "(saxpy, saxpy_2)" in tilec("run", exported("saxpy-stripped"), "--device=cpu", status=1).stderr
    assert "arg0 f64[?]" in parameters(tilec(exported("saxpy-stripped"), "--kernel=saxpy_2", "--emit-ir").stdout)
    assert "saxpy-stripped.tilebc:1:" in tilec(exported("saxpy-stripped"), "--explain").stdout


def test_an_error_quotes_the_python(tilec, exported):
    first, quoted, _ = tilec(exported("too_many_axes"), status=1).stderr.splitlines()
    line = line_of("(1, 1, 1, 1, 1, 1, 1, 1, 2)")
    assert first == f"{SOURCE}:{line}:12: error: tilec does not support tiles of 9 axes: the limit is 8"
    assert quoted.endswith("| " + SOURCE.read_text().splitlines()[line - 1])


@pytest.mark.parametrize("text", [None, "# much shorter now"])
def test_without_the_python_the_line_is_still_named(tilec, exported, text):
    shutil.copy(exported("too_many_axes"), tilec.folder / "k.tilebc")
    if text:
        (tilec.folder / "kernels.py").write_text(text)
    assert tilec("k.tilebc", status=1).stderr.startswith(f"kernels.py:{line_of('(1, 1, 1, 1, 1, 1, 1, 1, 2)')}:")


def test_no_other_kind_of_file_is_quoted(tilec, exported):
    (tilec.folder / "k.tilebc").write_bytes(exported("too_many_axes").read_bytes().replace(b".py", b".db"))
    (tilec.folder / "kernels.db").write_text("private\n" * 1000)
    errors = tilec("k.tilebc", status=1).stderr
    assert errors.startswith("kernels.db:") and "private" not in errors


def test_the_python_is_not_overwritten(tilec, exported):
    for path in exported("saxpy"), SOURCE:
        shutil.copy(path, tilec.folder)
    tilec("saxpy.tilebc", "-o", "kernels.py", status=1)
    assert (tilec.folder / "kernels.py").read_text() == SOURCE.read_text()


def test_explain_goes_by_python_lines(tilec, exported):
    text = tilec(exported("attention"), "--explain", "--variant=fast", "--report=page.html").stdout
    assert re.search(rf"kernels.py:{line_of('scores = ct.mma')}: scores = ct.mma.*\n +product .* wgmma", text)
    assert "scores = ct.mma" in (tilec.folder / "page.html").read_text()


def test_printing_and_assertions(tilec, exported):
    words = "run", exported("debugging"), "--device=cpu", "arg0=x.npy", "grid_x=1", "grid_y=1", "grid_z=1"
    np.save(tilec.folder / "x.npy", np.float32([0.5, 1, 2, 3]))
    assert tilec(*words).stdout == "block 0: [0.50, 1.00, 2.00, 3.00] is 100% of 4\n"
    np.save(tilec.folder / "x.npy", np.float32([0.5, 1, 20, 3]))
    assert re.search(rf"kernels.py:{line_of('ct.assert_')}:.*too large", tilec(*words, status=1).stderr)


def test_compiled_code_keeps_assertions(tilec, exported):
    assert "__assertfail" in tilec(exported("debugging")).stdout


def test_a_grid_past_the_limit_is_refused(tilec, exported):
    words = "run", exported("saxpy"), "--device=cpu", "arg0_shape0=1", "arg1_shape0=1", "arg2=1"
    assert "fewer than 2^24 blocks" in tilec(*words, f"grid_x={2**24}", status=1).stderr


@pytest.mark.parametrize("where", ["cpu", "sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_lists_of_arrays(tilec, exported, where):
    items = {"a": np.arange(12).reshape(4, 3), "b": np.arange(5)[None], "c": np.zeros((3, 4)), "d": np.zeros((4, 2))}
    for name, item in items.items():
        np.save(tilec.folder / f"{name}.npy", item.astype(np.int32))
    arguments = "arg0=[a.npy,b.npy]", "arg1=[c.npy,d.npy]", "arg2_shape0=2", "grid_x=2"
    tilec("run", exported("lists"), f"--device={where}", *arguments, "--save=arg1=[e.npy,f.npy]", "--save=arg2=g.npy")
    assert [np.load(tilec.folder / f"{name}.npy").tolist() for name in "efg"] == [
        [[0, 0, 0, 0], [6, 8, 10, 100], [9, 11, 13, 100]],
        [[0, 0], [100, 101], [100, 100], [0, 0]],
        [23, 25],
    ]


def test_an_items_strides_are_refused(tilec, exported):
    assert "does not support the strides of a list's item" in tilec(exported("item_stride"), status=1).stderr
