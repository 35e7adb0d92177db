"""Operations, and forms of them, that cuTile's Python seldom or never writes. The parameters are bare pointers."""

import numpy as np
import pytest
from assembler import F32, I1, I8, I32, TF32, Assembler

ADDI, CMPF, CMPI, DIVI, EXTI, FTOF, FTOI, MAXF, MULHII, REMF, REMI, TRUNCI, FPOWI = (
    3, 14, 15, 21, 37, 42, 43, 69, 77, 89, 90, 107, 121,
)  # fmt: skip
UNSIGNED, SIGNED, TO_ZERO, DOWNWARD, UPWARD, TO_INTEGER, TIES_AWAY = 0, 1, 1, 2, 3, 6, 7
DIVF, APPROXIMATE, FULL = 20, 4, 5
UNORDERED, ORDERED, EQUAL, NOT_EQUAL, LESS, AT_LEAST = 0, 1, 0, 1, 2, 5
DTYPES = {I1: np.bool_, I8: np.int8, I32: np.int32, F32: np.float32, TF32: np.float32}

nan, inf, ULP = np.nan, np.inf, 2.0**-10
INTEGERS = (I32, [7, -7, 7, -7, -6, -(2**31)]), (I32, [2, 2, -2, -2, 3, 7])
FLOATS = (F32, [1, 2, 3, nan, 1, nan]), (F32, [2, 2, 2, 2, nan, nan])
BITS = (I1, [0, 0, 1, 1]), (I1, [0, 1, 0, 1])
NEAR_ONE = ((F32, [1 + ULP / 2, -1 - ULP / 2, 1 + ULP / 4, 1, nan]),)

# The opcode, its attributes, the operands, and the result.
CASES = {
    "truncating division": (DIVI, [SIGNED, TO_ZERO], INTEGERS, I32, [3, -3, -3, 3, -2, -306783378]),
    "remainder": (REMI, [SIGNED], INTEGERS, I32, [1, -1, 1, -1, 0, -2]),
    "high half": (MULHII, [], INTEGERS, I32, [0, 1, 6, -9, 2, 3]),
    "float remainder": (REMF, [], ((F32, [7, -7, 7, -4, 3]), (F32, [4, 4, -4, 2, inf])), F32, [3, -3, 3, -0.0, 3]),
    "unordered equal": (CMPF, [EQUAL, UNORDERED], FLOATS, I1, [0, 1, 0, 1, 1, 1]),
    "unordered at least": (CMPF, [AT_LEAST, UNORDERED], FLOATS, I1, [0, 1, 1, 1, 1, 1]),
    "ordered not equal": (CMPF, [NOT_EQUAL, ORDERED], FLOATS, I1, [1, 0, 1, 0, 0, 0]),
    "maximum that ignores NaN": (MAXF, [0], FLOATS, F32, [2, 2, 3, 2, 1, nan]),
    "maximum that keeps NaN": (MAXF, [1], FLOATS, F32, [2, 2, 3, nan, nan, nan]),
    "sum of bits": (ADDI, [0], BITS, I1, [0, 1, 1, 0]),
    "signed bits": (CMPI, [LESS, SIGNED], BITS, I1, [0, 0, 1, 0]),
    "unsigned bits": (CMPI, [LESS, UNSIGNED], BITS, I1, [0, 1, 0, 0]),
    "extended bit": (EXTI, [SIGNED], BITS[1:], I32, [0, -1, 0, -1]),
    "extended byte": (EXTI, [UNSIGNED], ((I8, [-1, 5]),), I32, [255, 5]),
    "lowest bit": (TRUNCI, [0], ((I32, [2, 3, -1, 256]),), I1, [0, 1, 1, 0]),
    "saturation": (FTOI, [1, UNSIGNED, TO_INTEGER], ((F32, [-3, 200.9, 1e9, nan]),), I8, [0, -56, -1, 0]),
    "odd power": (FPOWI, [], ((F32, [-2, -2, -1, -0.0]), (I32, [3, -2, 2**24 + 1, -1])), F32, [-8, 0.25, -1, -inf]),
    "tf32, ties away": (FTOF, [TIES_AWAY], NEAR_ONE, TF32, [1 + ULP, -1 - ULP, 1, 1, nan]),
    "tf32, upward": (FTOF, [UPWARD], NEAR_ONE, TF32, [1 + ULP, -1, 1 + ULP, 1, nan]),
    "tf32, downward": (FTOF, [DOWNWARD], NEAR_ONE, TF32, [1, -1 - ULP, 1, 1, nan]),
}


def assert_same(got, expected):
    np.testing.assert_allclose(got, expected, rtol=1e-6 if got.dtype == np.float32 else 0)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(expected)].all()


def run(device, k, inputs, tag, count):
    arguments = {f"arg{i}": each for i, each in enumerate([*inputs, np.zeros(count, DTYPES[tag])])}
    return device.run(k.save(device.tilec.folder / "k.tilebc"), arguments | {"grid_x": 1}, f"arg{len(inputs)}")


@pytest.mark.parametrize("case", CASES)
def test_operation(device, case):
    opcode, attributes, operands, tag, expected = CASES[case]
    k = Assembler(*[each for each, _ in operands], tag)
    loaded = [k.load(i, 8) for i in range(len(operands))]
    k.store(len(operands), 8, k.emit(opcode, k.tile(tag, 8), *attributes, *loaded))
    got = run(device, k, [np.array(values, DTYPES[each]) for each, values in operands], tag, len(expected))
    assert_same(got, np.array(expected, DTYPES[tag]))


@pytest.mark.parametrize(
    "tag, data, expected",
    [
        (I1, b"\xff", [1] * 16),
        (I1, b"\x05\x80", [1, 0, 1] + [0] * 12 + [1]),
        (I8, bytes(range(250, 256)) + bytes(10), [-6, -5, -4, -3, -2, -1] + [0] * 10),
        (TF32, (0xBFC00000 >> 13).to_bytes(3, "little"), [-1.5] * 16),
    ],
)
def test_constant(device, tag, data, expected):
    k = Assembler(tag)
    k.store(0, 16, k.constant(k.tile(tag, 16), data))
    assert_same(run(device, k, [], tag, 16), np.array(expected, DTYPES[tag]))


@pytest.mark.parametrize("rounding, instruction", [(0, "div.rn.f32"), (APPROXIMATE, "rcp.approx"), (FULL, "div.full")])
def test_each_rounding_has_its_division(tilec, rounding, instruction):
    k = Assembler(F32, F32)
    k.store(0, 8, k.emit(DIVF, k.tile(F32, 8), 0, rounding, k.load(0, 8), k.load(1, 8)))
    assert instruction in tilec(k.save(tilec.folder / "k.tilebc"), "--variant=fast").stdout
