"""TMA loads only the rows in range, where the others reach no result. The simulator holds poison in those."""

import numpy as np
import pytest

PRODUCT = """
kernel k(a: f16[M, K], b: f16[N, K], out y: f32[{rows}, N]) {options} {{
    grid m in {first}..M by {bm}, n in 0..N by 96 {{
        var acc = zeros([{bm}, 96], f32);
        for k in 0..K by 128 {{ acc += a[m +: {bm}, k +: 128] @ b[n +: 96, k +: 128].T; }}
        y[m +: {bm}, n +: 96] = {result};
    }}
}}
"""


def product(bm=64, first=0, rows="M", result="acc", options=""):
    return PRODUCT.format(bm=bm, first=first, rows=rows, result=result, options=options)


CASES = {
    "wgmma": (product(), "ab"),
    "mma.sync": (product(bm=16), "ab"),
    "multicast": (product(options="with cluster = [2, 2]"), "ab"),
    "boxes that start elsewhere": (product(first=-24), "ab"),
    "an epilogue that uses it twice": (product(result="acc * maximum(acc, 0.0)"), "ab"),
    "a taller result": (product(rows="M + 64"), "b"),
    "a sum across rows": (product(result="acc + sum(acc, axis = 0)[none, :]"), ""),
    "rows that move": (product(bm=96, result="acc.T"), ""),
}


@pytest.mark.parametrize("name", CASES)
def test_rows_are_left_out_only_where_nothing_shows_them(tilec, name):
    source, trimmed = CASES[name]
    (tilec.folder / "k.tile").write_text(source)
    maps = [line.split() for line in tilec("k.tile", "--variant=fast").stdout.split("\n") if " remainder " in line]
    assert "".join(sorted({words[2] for words in maps})) == trimmed
    for m, n in (1, 8), (140, 152):
        tilec("run", "k.tile", "--device=sim", "--check", f"M={m}", f"N={n}", "K=136")


def test_infinities_in_range_stay_in_their_rows(tilec):
    (tilec.folder / "k.tile").write_text(product())
    a, b = np.ones((70, 128), "f2"), np.ones((200, 128), "f2")
    a[:64] = np.inf
    np.save(tilec.folder / "a.npy", a)
    np.save(tilec.folder / "b.npy", b)
    tilec("run", "k.tile", "--device=sim", "a=a.npy", "b=b.npy", "--save=y=y.npy", env={"TILEC_SIM_SMS": 1})
    y = np.load(tilec.folder / "y.npy")
    assert np.isposinf(y[:64]).all() and (y[64:] == 128).all()
