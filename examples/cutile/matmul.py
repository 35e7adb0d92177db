"""A cuTile program that knows nothing of tilec. It uses the GPU if PyTorch finds one, and otherwise NumPy's arrays.

python -m tilec.cutile examples/cutile/matmul.py
"""

from typing import Any

import cuda.tile as ct
import numpy as np

M, N, K = 200, 136, 96
TILE = 128


@ct.kernel  # type: ignore[untyped-decorator]
def matmul(a: ct.Array, b: ct.Array, c: ct.Array, TM: ct.Constant[int], TN: ct.Constant[int]) -> None:
    i, j = ct.bid(0), ct.bid(1)
    total = ct.zeros((TM, TN), ct.float32)
    for k in range(ct.cdiv(a.shape[1], 64)):
        left = ct.load(a, (i, k), (TM, 64), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (k, j), (64, TN), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, right, total)
    ct.store(c, (i, j), total)


def placed(*arrays: Any) -> tuple[Any, ...]:
    """A stream, and the arrays where it can reach them."""
    try:
        import torch
    except ImportError:
        return None, *arrays
    if not torch.cuda.is_available():
        return None, *arrays
    return torch.cuda.current_stream(), *(torch.from_numpy(each).cuda() for each in arrays)


def main() -> None:
    random = np.random.default_rng(0)
    a, b = random.standard_normal((M, K)).astype("f2"), random.standard_normal((K, N)).astype("f2")
    stream, *arrays = placed(a, b, np.empty((M, N), "f4"))
    ct.launch(stream, (ct.cdiv(M, TILE), ct.cdiv(N, TILE)), matmul, (*arrays, TILE, TILE))
    error = np.abs(np.array(arrays[2].tolist()) - a.astype("f8") @ b.astype("f8")).max()
    print(f"the largest error is {error:.0e}")


if __name__ == "__main__":
    main()
