"""Calls share scratch memory where they cannot overlap, and only there: on real streams and in real graphs."""

import pytest

pytestmark = pytest.mark.gpu

SOURCE = """
kernel reverse(x: f32[N], out y: f32[N]) {
    let kept = scratch([N], f32, fill = 0);
    grid n in 0..N by 256 { kept[n +: 256] += x[n +: 256]; }
    grid n in 0..N by 256 { y[n +: 256] = kept[N - 1 - n - arange(256)]; }
}
"""
LENGTHS = [1 << 22, 1 << 12, 1 << 23]


def test_streams_run_side_by_side(package, real_torch):
    torch, reverse = real_torch, package.loads(SOURCE).reverse
    inputs = [torch.randn(length, device="cuda") for length in LENGTHS * 8]
    streams, outputs = [torch.cuda.Stream(), torch.cuda.Stream()], []
    torch.cuda.synchronize()
    for i, x in enumerate(inputs):
        with torch.cuda.stream(streams[i % 2]):
            outputs.append(reverse(x))
    torch.cuda.synchronize()
    assert all(torch.equal(y, x.flip(0)) for x, y in zip(inputs, outputs, strict=True))


def test_graphs_run_side_by_side(package, real_torch):
    """The second round takes over the memory of the first one's graphs."""
    torch, reverse = real_torch, package.loads(SOURCE).reverse

    def capture():
        graph, inputs = torch.cuda.CUDAGraph(), [torch.randn(length, device="cuda") for length in LENGTHS]
        outputs = [reverse(x) for x in inputs]
        with torch.cuda.graph(graph):
            for x, y in zip(inputs, outputs, strict=True):
                reverse(x, y=y)
        return graph, torch.cuda.Stream(), inputs, outputs

    for _ in range(2):
        captured = [capture(), capture()]
        for _, _, inputs, _ in captured:
            for x in inputs:
                x.normal_()
        torch.cuda.synchronize()
        for graph, stream, _, _ in captured * 8:
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        for _, _, inputs, outputs in captured:
            assert all(torch.equal(y, x.flip(0)) for x, y in zip(inputs, outputs, strict=True))
        del captured, graph
