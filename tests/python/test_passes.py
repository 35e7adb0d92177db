"""A kernel whose grids stand in a loop is one call, like any other."""

import numpy as np
import pytest

SOURCE = """
kernel horner(n: i64, inout y: i64[N]) {
    for digit in 1..n + 1 {
        assert(digit < 10, "a digit is below 10");
        grid i in 0..N by 64 { y[i +: 64] = 10 * y[i +: 64] + digit; }
    }
}
"""


def test_a_remembered_call_repeats_every_launch(package, simulated):
    horner, y = package.loads(SOURCE).horner, simulated.array(np.zeros(100, np.int64))
    for n in 3, 3, 3, 3, 0, 2:
        horner(n, y)
    assert (y.fetch() == 12312312312312).all()


def test_a_refused_call_changes_nothing(package, simulated):
    horner, on_host = package.loads(SOURCE).horner, np.zeros(100, np.int64)
    y = simulated.array(on_host.copy())
    for tensor in y, on_host:
        with pytest.raises(package.LaunchError, match="a digit is below 10"):
            horner(12, tensor)
    assert not y.fetch().any() and not on_host.any()


@pytest.mark.gpu
def test_a_graph_replays_every_pass(package, real_torch, examples):
    torch, radix_sort = real_torch, package.load(examples / "radix_sort.tile").radix_sort
    keys = torch.randint(2**31, (1_000_003,), dtype=torch.int32, device="cuda")
    radix_sort(keys, 31)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        in_order = radix_sort(keys, 31)
    for _ in range(2):
        keys.random_()
        graph.replay()
        assert torch.equal(in_order, keys.sort().values)


@pytest.mark.parametrize("options", [{}, {"device": "sim"}], ids=["interpreter", "sim"])
def test_each_pass_goes_through_a_list(package, options):
    source = """
    kernel horner(n: i64, inout ys: [L] i64[each N]) {
        for digit in 1..n + 1 {
            if digit != 2 {
                grid t in 0..L, i in 0..N[t] by 64 { ys[t][i +: 64] = 10 * ys[t][i +: 64] + digit; }
            }
        }
    }
    """
    ys = [np.zeros(length, np.int64) for length in (130, 0, 7)]
    package.loads(source, **options).horner(4, ys)
    assert (np.concatenate(ys) == 134).all()
