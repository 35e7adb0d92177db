"""e2m1 and e8m0 as PyTorch, DLPack and NumPy carry them."""

import ctypes

import numpy as np
import pytest

SOURCE = """
kernel expand<Q = e4m3>(q: Q[M, K], s: e8m0[M], out y: f32[M, K]) {
    grid m in 0..M, k in 0..K by 8 { y[m, k +: 8] = f32(q[m, k +: 8]) * f32(s[m]); }
}
kernel shrink<K = 2>(x: f32[M, K], out q: e2m1[M, K], out s: e8m0[M]) {
    grid m in 0..M { q[m, :] = e2m1(x[m, :]); s[m] = e8m0(x[m, 0]); }
}
kernel row_sums<K = 2>(q: e2m1[M, K], out y: f32[M]) { grid m in 0..M { y[m] = sum(f32(q[m, :])); } }
kernel masked(q: e2m1[N], keep: f32[N], out y: f32[N]) { grid n in 0..N { y[n] = f32(q[n]) * keep[n]; } }
kernel narrow(x: f32[N], out q: e2m1[N]) { grid n in 0..N by 2 { q[n +: 2] = e2m1(x[n +: 2]); } }
"""
PAIRS, VALUES = [[0x21, 0xF7], [0x0B, 0x54]], [[0.5, 1, 6, -6], [-1.5, 0, 2, 3]]
SCALED = [[1, 2, 12, -12], [-0.75, 0, 1, 1.5]]


@pytest.fixture(params=[None, "sim"])
def program(request, package):
    return package.loads(SOURCE, device=request.param)


@pytest.fixture
def torch(real_torch):
    return real_torch


@pytest.fixture
def q(torch):
    return torch.tensor(PAIRS, dtype=torch.uint8).view(torch.float4_e2m1fn_x2)


@pytest.fixture
def s(torch):
    return torch.tensor([2, 0.5]).to(torch.float8_e8m0fnu)


def test_leading_axes_merge_into_an_axis_of_pairs(torch, program, q):
    assert program.masked(q, torch.ones(2, 4)).tolist() == VALUES
    assert program.narrow(torch.tensor(VALUES)).view(torch.uint8).tolist() == PAIRS
    assert program.narrow(torch.ones(2, 4, device="meta")).shape == (2, 2)
    assert program.narrow(torch.ones(2, 3)).shape == (3,)  # a pair would span two rows


def test_pytorch_counts_pairs(torch, program, q, s):
    for _ in range(3):  # later calls take the shortcut
        assert program.expand(q, s).tolist() == SCALED
        assert program.row_sums(q).tolist() == [1.5, 3.5]
    assert program.expand(q[:, 1:], s).tolist() == [row[2:] for row in SCALED]
    q, s = program.shrink(torch.tensor(VALUES))
    assert q.dtype == torch.float4_e2m1fn_x2 and q.view(torch.uint8).tolist() == PAIRS
    assert s.dtype == torch.float8_e8m0fnu and s.float().tolist() == [0.5, 2]


def test_shapes_are_traced(torch, package, q, s):
    expand = package.torch_op(package.loads(SOURCE).expand, "test::expand")
    assert torch.compile(expand, backend="aot_eager", fullgraph=True, dynamic=True)(q, s).tolist() == SCALED


class Exported:
    """With `unpaired`, it describes the same bytes as JAX would: one lane of 4 bits, and a shape in elements."""

    def __init__(self, tensor, unpaired=False):
        self.tensor, self.unpaired = tensor, unpaired

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **_):
        capsule = self.tensor.__dlpack__()
        if self.unpaired:
            pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
            address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
            self.sizes = (ctypes.c_int64 * 4)(2, 4, 4, 1)
            ctypes.c_uint16.from_address(address + 22).value = 1
            (ctypes.c_void_p * 2).from_address(address + 24)[:] = [ctypes.addressof(self.sizes) + i for i in (0, 16)]
        return capsule


@pytest.mark.parametrize("unpaired", [False, True])
def test_dlpack(torch, program, q, s, unpaired):
    y = torch.empty(2, 4)
    program.expand(Exported(q, unpaired), Exported(s), y=y)
    assert y.tolist() == SCALED


def test_wrong_arguments(torch, package, program, q, s):
    with pytest.raises(package.LaunchError, match="holds u8, but must hold e2m1x2, with two e2m1 in each byte"):
        program.row_sums(q.view(torch.uint8))
    with pytest.raises(package.LaunchError, match="K = 4, twice axis 1 of 'q'"):
        program.expand(q, s, y=torch.empty(2, 2))
    ml_dtypes = pytest.importorskip("ml_dtypes")
    with pytest.raises(package.LaunchError, match="holds e2m1, but must hold e2m1x2"):
        program.row_sums(np.zeros((2, 4), ml_dtypes.float4_e2m1fn))
