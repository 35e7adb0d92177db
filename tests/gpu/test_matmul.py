"""The plain matmul on the GPU, from PyTorch, against float64.

Every tensor lies in a larger buffer full of NaN. So a read outside an input spoils the result, an element that was
never written stays NaN, and a write outside the output shows in the buffer.
"""

import functools
import itertools

import pytest
from support.project import load_kernel
from support.worker import GpuHang, wait_for_gpu

torch = pytest.importorskip("torch", reason="needs PyTorch")
pytestmark = [pytest.mark.gpu, pytest.mark.isolated]

TILE = 128, 256, 64  # the example's BM, BN and BK
DTYPES = {"bf16": torch.bfloat16, "f16": torch.float16}
TRANSPOSITIONS = ["", "a", "b", "ab"]
POISON = 0x7FDE  # a NaN in both types, which no arithmetic gives
GUARD = 4096  # elements before and after each tensor


@functools.cache
def matmul(element="bf16", *words):
    return load_kernel("matmul", ["matmul.tile", f"T={element}", *words])


def guarded(rows, columns, element, placement, transposed=False):
    """Returns a buffer of poison, and a tensor within it.

    An "aligned" one has a base and a pitch in whole 16 bytes, whatever its extents. An "odd" one has an odd pitch, and
    a "shifted" one a base that is off by one element.
    """
    lines, length = (columns, rows) if transposed else (rows, columns)
    pitch = (length + 1) | 1 if placement == "odd" else length // 8 * 8 + 8
    buffer = torch.full((lines * pitch + 2 * GUARD,), POISON, dtype=torch.int16, device="cuda")
    x = buffer.view(DTYPES[element]).as_strided((lines, length), (pitch, 1), GUARD + (placement == "shifted"))
    return buffer, x.T if transposed else x


def assert_product(a, b, c):
    """Allows one rounding to c's type, and a unit in f32's last place for each addition."""
    limits, rows = torch.finfo(c.dtype), 4096
    b = b.double().T
    for top in range(0, c.shape[0], rows):
        part, got = a[top : top + rows].double(), c[top : top + rows]
        want = part @ b
        bound = limits.eps / 2 * (want.abs() + limits.tiny) + a.shape[1] * 2**-23 * (part.abs() @ b.abs())
        wrong = ~((got.double() - want).abs() <= bound)
        if wrong.any():
            i, j = divmod(int(wrong.flatten().byte().argmax()), c.shape[1])
            values = f"{got[i, j].item()}, not {want[i, j].item()}"
            raise AssertionError(f"{int(wrong.sum())} elements are wrong; c[{top + i}, {j}] is {values}")


def check(shape, element, transposed, placements, words):
    m, n, k = shape
    _, a = guarded(m, k, element, placements[0], "a" in transposed)
    _, b = guarded(n, k, element, placements[1], "b" in transposed)
    buffer, c = guarded(m, n, element, placements[2], "c" in transposed)
    a.copy_(torch.randn(m, k, device="cuda"))
    b.copy_(torch.randn(n, k, device="cuda"))

    matmul(element, *words)(a, b, c=c)
    wait_for_gpu()
    assert_product(a, b, c)
    c.view(torch.int16).fill_(POISON)
    assert (buffer == POISON).all(), "something outside c was written"


def check_all(shapes, element="bf16", transposed="", placements=("aligned",) * 3, words=()):
    """Goes on past a wrong result, since the pattern of failures says more than the first."""
    faults = []
    for shape in shapes:
        try:
            check(shape, element, transposed, placements, words)
        except AssertionError as fault:
            faults.append(f"M, N, K = {shape}: {fault}")
        except GpuHang as error:
            raise GpuHang(f"at M, N, K = {shape}") from error
        except Exception as error:
            raise RuntimeError(f"at M, N, K = {shape}") from error
    assert not faults, "\n".join([f"{len(faults)} of {len(shapes)} shapes fail", *faults[:8]])


def edge_shapes(turn):
    """36 shapes in which every two axes meet at all their edges. Any six turns in a row give all 216."""
    ms, ns, ks = ([0, 1, tile - 1, tile, tile + 1, 1001] for tile in TILE)
    return [(ms[i], ns[j], ks[(i + j + turn) % 6]) for i in range(6) for j in range(6)]


FORMS = list(itertools.product(DTYPES, TRANSPOSITIONS))


@pytest.mark.parametrize("placement", ["aligned", "odd"])
@pytest.mark.parametrize(("element", "transposed"), FORMS)
def test_edges_of_tiles(element, transposed, placement):
    check_all(edge_shapes(FORMS.index((element, transposed))), element, transposed, [placement] * 3)


@pytest.mark.parametrize("placement", ["odd", "shifted"])
@pytest.mark.parametrize("which", ["a", "b", "c", "abc"])
def test_misaligned_tensors(which, placement):
    placements = [placement if name in which else "aligned" for name in "abc"]
    check_all([(384, 512, 192), (129, 257, 1001)], placements=placements)


def test_transposed_output():
    check_all([(384, 512, 192), (129, 257, 1001)], transposed="c")


# Three or four tiles for each SM, so that a ring goes on from one point to the next at every phase.
MANY_TILES = 25 * TILE[0] - 8, 17 * TILE[1] - 8


@pytest.mark.parametrize(
    "flags",
    ["", "--stages=2", "--stages=3", "--arch=sm_80", "--no-tma", "--no-wgmma", "--no-specialize", "--no-persistent"],
)
def test_short_loops(flags):
    """Six stages of this tile exceed any GPU's shared memory, so seven trips go past every ring's end."""
    check_all([(*MANY_TILES, trips * TILE[2]) for trips in range(8)], words=flags.split())


@pytest.mark.parametrize("transposed", TRANSPOSITIONS)
def test_sm_80(transposed):
    check_all([(384, 512, 192), (129, 257, 1001)], transposed=transposed, words=["--arch=sm_80"])


@pytest.mark.parametrize("placement", ["aligned", "odd"])
def test_output_of_more_than_2_to_the_31_elements(placement):
    """It takes about 12 GiB of GPU memory."""
    try:
        check_all([(2**16 + 136, 2**15 + 8, 72)], placements=["aligned", "aligned", placement])
    finally:
        torch.cuda.empty_cache()


def operands(m=1000, n=1032, k=520):
    return (torch.randn(rows, k, dtype=torch.bfloat16, device="cuda") for rows in (m, n))


def test_returns_a_new_output():
    a, b = operands()
    c = matmul()(a, b)
    wait_for_gpu()
    assert (c.shape, c.dtype, c.device) == ((1000, 1032), a.dtype, a.device), f"{c.shape} {c.dtype} {c.device}"
    assert_product(a, b, c)


def test_every_run_gives_the_same_bits():
    a, b = operands(*MANY_TILES)
    first, *others = (matmul()(a, b) for _ in range(30))
    wait_for_gpu()
    assert_product(a, b, first)
    assert all(torch.equal(first, other) for other in others), "the runs differ"


def test_runs_on_the_current_stream():
    a, b = operands()
    late = torch.zeros_like(a)
    c = matmul()(late, b)  # compiled and loaded, so that the next call is quick
    wait_for_gpu()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # on any other stream, the kernel would read `late` before it is filled
        late.copy_(a)
        matmul()(late, b, c=c)
        wait_for_gpu()
    assert_product(a, b, c)


def test_a_graph_replays_on_new_contents():
    a, b = operands()
    matmul()(a, b)
    wait_for_gpu()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        c = matmul()(a, b)
    for _ in range(3):
        a.normal_()
        c.fill_(torch.nan)
        graph.replay()
        wait_for_gpu()
        assert_product(a, b, c)
