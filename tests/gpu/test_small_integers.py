"""Bit fields become floats exactly, however they are unpacked, for every value of a byte in every place of a word."""

import numpy as np
import pytest

BYTES = (np.arange(2048) // 8 + np.arange(2048) % 8 * 37).astype(np.uint8).reshape(8, 256)
WIDE = BYTES.astype(np.int64)
SIGNED = BYTES.view(np.int8).astype(np.int64)


def interleaved(*parts):
    return np.stack(parts, -1).reshape(8, -1)


NIBBLES = interleaved(WIDE & 15, WIDE >> 4)

# From the u8[8, 256] tile b.
SPELLINGS = {
    "T(unpack4(b)) - 8": NIBBLES - 8,
    "T(unpack4(bitcast(b, i8))) + 3": interleaved(((WIDE & 15) ^ 8) - 8, SIGNED >> 4) + 3,
    "T(i8(unpack4(b)) - 8)": NIBBLES - 8,
    "T(reshape(concat(b[:, :, none] % 16, b[:, :, none] / 16, axis = 2), [8, 512]))": NIBBLES,
    "T(reshape(bitcast(b, i32)[:, :, none] >> 4 * arange(8) & 15, [8, 512]))": NIBBLES,
    "T(b >> 2 & 3) - T(b[:, 0, none] >> 3)": (WIDE >> 2 & 3) - (WIDE[:, :1] >> 3),
    "T(b & 15) - T(b[:, 1, none])": (WIDE & 15) - WIDE[:, 1:2],
    "reshape(concat(T(b[:, :, none] & 15) - 8, T(b[:, :, none] >> 4) - 8, axis = 2), [8, 512])": NIBBLES - 8,
    "concat(T(b & 15), T(b >> 4), axis = 1) - 8": np.concatenate([WIDE & 15, WIDE >> 4], 1) - 8,
    "(T(b.T) - 3).T": WIDE - 3,
    "T(b)": WIDE,
    "T(bitcast(b, i8))": SIGNED,
    "T(u8(bitcast(b, i8) >> 3))": (SIGNED >> 3) & 255,
    "T(bitcast(b, i16) >> 9)": SIGNED[:, 1::2] >> 1,
    "T(b << 2)": WIDE << 2 & 255,
}


@pytest.mark.parametrize("elem", ["f16", "bf16", "f32"])
def test_fields(device, elem):
    outputs = [f"out y{i}: f32{list(want.shape)}" for i, want in enumerate(SPELLINGS.values())]
    stores = [f"y{i}[:, :] = {spelling};" for i, spelling in enumerate(SPELLINGS)]
    source = f"""kernel k<T = {elem}>(x: u8[8, 256], {", ".join(outputs)}) {{
        grid _ in 0..1 {{ let b = x[:, :]; {" ".join(stores)} }}
    }}"""
    results = device.run(source, {"x": BYTES}, " ".join(f"y{i}" for i in range(len(SPELLINGS))))
    for (spelling, want), got in zip(SPELLINGS.items(), results, strict=True):
        np.testing.assert_array_equal(got, want, err_msg=spelling)
