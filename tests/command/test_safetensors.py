""".safetensors files: picking a tensor, its types, and damaged files."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

X = (np.arange(15).reshape(3, 5) % 7).astype(np.float32)
ENTRY = {"dtype": "F32", "shape": [3, 5], "data_offsets": [0, 60]}


def with_header(header, data=None):
    text = (header if isinstance(header, str) else json.dumps(header)).encode()
    return len(text).to_bytes(8, "little") + text + (X.tobytes() if data is None else data)


def saved(dtype="F32", **arrays):
    header, data = {"__metadata__": {"format": 'a "}" \\'}}, b""
    for name, array in arrays.items():
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [len(data), len(data) + array.nbytes]}
        data += array.tobytes()
    return with_header(header, data)


@pytest.fixture
def copy(cpu):
    """Takes a file's bytes through a kernel. Gives the result, or with a status the message."""

    def run(contents, name="", element="f32", status=0):
        Path("a:b.safetensors").write_bytes(contents)
        done = cpu("copy.tile", f"-DT={element}", f"x=a:b.safetensors{name}", "--save", "y=y.npy", status=status)
        return done.stderr if status else np.load("y.npy")

    return run


@pytest.mark.parametrize("code", ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"])
def test_numpys_types(copy, code):
    element = "bool" if code == "?" else f"{code[0]}{8 * int(code[1])}"
    assert np.array_equal(copy(saved(element.upper(), x=X.astype(code)), element=element), X.astype(code))


@pytest.mark.parametrize(
    ("dtype", "own", "bits"),
    [
        ("BF16", "bf16", np.uint16([[0x3FC0, 0xC000, 0x7FC0]])),
        ("F8_E4M3", "e4m3", np.uint8([[0x3C, 0xC0, 0x7F]])),
        ("F8_E5M2", "e5m2", np.uint8([[0x3E, 0xC0, 0x7F]])),
    ],
)
def test_narrow_floats(copy, dtype, own, bits):
    for element in own, "f32":
        np.testing.assert_array_equal(copy(saved(dtype, x=bits), element=element), [[1.5, -2, np.nan]])


def test_scales(copy):
    for element in "e8m0", "f32":
        got = copy(saved("F8_E8M0", x=np.uint8([[126, 0, 255]])), element=element)
        np.testing.assert_array_equal(got, [[0.5, 2.0**-127, np.nan]])


def test_4_bit_floats_come_two_to_a_byte(copy):
    def file(shape):
        return with_header({"x": {"dtype": "F4", "shape": shape, "data_offsets": [0, 3]}}, bytes([0x21, 0xF7, 0x0B]))

    assert copy(file([2, 3])).tolist() == [[0.5, 1, 6], [-6, -1.5, 0]]
    assert "must be even" in copy(file([2, 3]), element="e2m1", status=1)
    assert "odd number of 4-bit elements" in copy(file([1, 5]), status=1)


@pytest.mark.parametrize("name", ["model.layers.0:w", 'é€😀\t"/'])
def test_picks_by_name(copy, name):
    contents = saved(**{"w": X + 1, name: X + 2, "x": X})
    assert np.array_equal(copy(contents), X)
    assert np.array_equal(copy(contents, f":{name}"), X + 2)


def test_takes_the_only_tensor_unless_another_is_named(copy):
    assert np.array_equal(copy(saved(w=X)), X)
    assert "no tensor 'x', only 'w'" in copy(saved(w=X), ":x", status=1)


def test_reads_only_the_tensor_of_a_huge_file(cpu):
    start = 1 << 40
    other = {"dtype": "F4", "shape": [2 * start], "data_offsets": [0, start]}
    with open("model.safetensors", "wb") as file:
        file.write(with_header({"other": other, "x": ENTRY | {"data_offsets": [start, start + 60]}}, b""))
        file.seek(start, os.SEEK_CUR)
        file.write(X.tobytes())
    cpu("copy.tile", "x=model.safetensors", "--save", "y=y.npy")
    os.remove("model.safetensors")
    assert np.array_equal(np.load("y.npy"), X)


def test_is_never_written_over(cpu):
    Path("w.safetensors").write_bytes(saved(w=X))
    cpu("copy.tile", "x=w.safetensors:w", "--save", "y=w.safetensors", status=1)
    assert Path("w.safetensors").read_bytes() == saved(w=X)


def test_absent_or_no_file(cpu):
    os.mkfifo("pipe.safetensors")
    assert "no regular file" in cpu("copy.tile", "x=pipe.safetensors", status=1).stderr
    assert "No such file" in cpu("copy.tile", "x=absent.safetensors:w", status=1).stderr


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not a .safetensors file"),
        (with_header("[]"), "not a .safetensors file"),
        (saved(x=X)[:30], "cut short within its header"),
        (saved(x=X)[:-1], "ends 60 bytes after the header, and the file 59"),
        (with_header({"x": ENTRY | {"data_offsets": [0, (1 << 53) + 1]}}), f"ends {(1 << 53) + 1} bytes"),
        (with_header({}), "holds no tensor"),
        (saved(**{f"w{i}\x1b": X for i in range(11)}), "'w7?' and 3 more"),
        (with_header(f'{{"x": {json.dumps(ENTRY)}, "\\u0078": {json.dumps(ENTRY)}}}'), "duplicate object key"),
        (with_header({"x": ENTRY | {"dtype": "C64"}}), "'C64', which tilec lacks"),
        (with_header({"x": ENTRY | {"shape": [3, 4]}}), "needs 48 bytes of elements, but it has 60"),
        (with_header({"x": ENTRY | {"shape": [1] * 9}}), "more than"),
        (with_header({"x": ENTRY | {"shape": [1 << 62, 4]}}), "impossibly large"),
        (with_header({"x": ENTRY | {"shape": [-3, 5]}}), "damaged"),
        (with_header({"x": ENTRY | {"data_offsets": [60, 0]}}), "damaged"),
        (with_header({"x": {"dtype": "F32"}}), "damaged"),
        (with_header('{"x": ' + "[" * 100_000), "damaged"),
        (with_header('{"x\\'), "damaged"),
        (with_header(json.dumps({"x": ENTRY}) + "x"), "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damaged(copy, contents, message):
    assert message in copy(contents, status=1)
