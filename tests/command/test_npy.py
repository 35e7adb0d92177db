""".npy files as people save them, the rules of conversion, and damaged files."""

import io
from pathlib import Path

import numpy as np
import pytest

X = np.arange(15).reshape(3, 5) % 7
TYPES = {"bool": "?"} | {f"{k}{8 * n}": f"{k}{n}" for k in "iuf" for n in (1, 2, 4, 8) if (k, n) != ("f", 1)}


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


@pytest.fixture
def copy(cpu):
    """Takes an array or a file's bytes through a kernel. Gives the result, or with a status the message."""

    def run(x, element="f32", status=0):
        Path("my input.npy").write_bytes(x if isinstance(x, bytes) else saved(x))
        done = cpu("copy.tile", f"-DT={element}", "x=my input.npy", "--save", "y=y.npy", status=status)
        return done.stderr if status else np.load("y.npy")

    return run


@pytest.mark.parametrize("element", TYPES)
@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), (">", "F")])
def test_every_type(copy, element, byte_order, order):
    clean = (X - 2).astype(TYPES[element])
    y = copy(clean.astype(clean.dtype.newbyteorder(byte_order), order), element)
    assert (y.dtype, y.tolist()) == (clean.dtype, clean.tolist())


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version(copy, version):
    assert copy(saved(X.astype("f4"), version)).tolist() == X.tolist()


@pytest.mark.parametrize(
    "header",
    [
        '{"shape":(3,5),"fortran_order":False,"descr":"<f4"}',
        "{'descr': '=f4', 'fortran_order': False, 'shape': (3L, 5L,), }  \r\n",
    ],
)
def test_headers_of_other_writers(copy, header):
    assert copy(with_header(header, X.astype("f4").tobytes())).tolist() == X.tolist()


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (1, 1)])
def test_small_shapes(copy, shape):
    assert copy(np.ones(shape, "f4", "F")).shape == shape


def test_saves_a_fortran_input_in_order(cpu):
    x = np.asfortranarray(np.arange(24, dtype="i4").reshape(2, 3, 4))
    np.save("x.npy", x)
    Path("k.tile").write_text("kernel k(inout x: i32[A, B, C]) { grid i in 0..1 { x[1, 0, 2] = -1; } }")
    cpu("k.tile", "x=x.npy", "--save", "x=y.npy")
    x[1, 0, 2] = -1
    assert np.load("y.npy").tolist() == x.tolist()


def test_reads_a_pipe(cpu):
    x = np.arange(60000, dtype="f4").reshape(2, -1)
    cpu("copy.tile", "x=/dev/stdin", "--save", "y=y.npy", input=saved(x), encoding=None, errors=None)
    assert np.array_equal(np.load("y.npy"), x)


@pytest.mark.parametrize(
    ("code", "value", "element", "expected"),
    [
        ("i8", -128, "i8", -128),
        ("i8", 1, "bool", True),
        ("?", True, "f32", 1),
        ("f8", -3.0, "i32", -3),
        ("i8", 256, "bf16", 256),
        ("u8", 2**63, "f32", 2**63),
        ("f8", 1 + 2**-24 + 2**-50, "f32", 1 + 2**-23),
        ("f8", 1 + 2**-8 + 2**-50, "bf16", 1 + 2**-7),
        ("f2", 1 + 2**-8, "bf16", 1),
        ("f4", 1000, "e4m3", 448),
        ("f2", np.inf, "e5m2", np.inf),
    ],
)
def test_conversion(copy, code, value, element, expected):
    y = copy(np.array([[value]], code), element)
    assert (y.dtype, y.item()) == (TYPES.get(element, "f4"), expected)


@pytest.mark.parametrize(
    ("source", "value", "element"),
    [
        ("i64", 128, "i8"),
        ("i32", -1, "u32"),
        ("u64", 2**63, "i64"),
        ("i64", 2, "bool"),
        ("i64", 2**63 - 1, "f64"),
        ("i32", 257, "bf16"),
        ("f32", 0.5, "i32"),
        ("f32", np.nan, "i32"),
        ("f64", 2.0**63, "i64"),
    ],
)
def test_conversion_that_changes_a_value(copy, source, value, element):
    message = copy(np.array([[0, value]], TYPES[source]), element, status=1)
    assert f"as {element}" in message
    assert f"holds {source}, and element 1" in message


GOOD = saved(X.astype("f4"))
DAMAGED = {
    "is empty": b"",
    "not a .npy file": b"1,2,3\n4,5,6\n",
    "zip archive": b"PK\3\4" + GOOD,
    "cut short within": GOOD[:40],
    "needs 60 bytes of elements, but it has 59": GOOD[:-1],
    "too long": GOOD + b"\0",
    "version 4.0": GOOD[:6] + b"\4" + GOOD[7:],
    "header is damaged": GOOD.replace(b"(3, 5)", b"(3,-5)"),
    "impossibly large": with_header("{'descr':'<f4','fortran_order':False,'shape':(4294967296,4294967296)}"),
    "more than 8 axes": saved(np.ones([1] * 9, "f4")),
    "'<c8'": saved(X.astype("c8")),
    "'|O'": saved(X.astype(object)),
    "records": saved(np.zeros(2, [("a", "f4")])),
}


@pytest.mark.parametrize("cause", DAMAGED)
def test_damaged(copy, cause):
    message = copy(DAMAGED[cause], status=1)
    assert "'my input.npy'" in message
    assert cause in message
