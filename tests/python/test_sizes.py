"""However many sizes a kernel is called with, it compiles few variants, and each call stays cheap."""

import numpy as np

SUM = """
kernel k(x: f32[M, N], out y: f32[M]) {
    grid m in 0..M {
        var total = zeros([256], f32);
        for n in 0..N by 256 { total += x[m, n +: 256]; }
        y[m] = sum(total);
    }
}
"""


def test_sizes_share_two_variants_whatever_their_order(package, compilations):
    x = np.random.default_rng(0).standard_normal((2, 32768), np.float32)
    lengths = [256, 32768, 512, 16384, 24576, 1024]
    results = []
    for order in lengths, lengths[::-1]:
        kernel = package.loads(SUM, device="sim").k
        results.append({n: kernel(x[:, :n]).tobytes() for n in order})
    assert results[0] == results[1]
    assert len(compilations) == 2
    assert np.allclose(np.frombuffer(results[0][32768], "f4"), x.sum(1, dtype="f8"), atol=1e-2)


def test_a_new_size_tries_few_earlier_plans(package, monkeypatch):
    kernel = package.loads("kernel k<S = 1.0 / N>(x: f32[N], out y: f32[1]) { grid i in 0..1 { y[0] = x[0] * S; } }").k
    for n in range(1, 100):
        kernel(np.ones(n, "f4"))
    tries, infer = [], package._native.infer
    monkeypatch.setattr(package._native, "infer", lambda *arguments: tries.append(1) or infer(*arguments))
    assert kernel(np.ones(128, "f4"))[0] == 1 / 128 and len(tries) < 30
    tries.clear()
    assert kernel(np.ones(2, "f4"))[0] == 0.5 and len(tries) == 1


def test_an_estimate_follows_the_sizes_and_compiles_nothing(package, compilations):
    kernel = package.loads(SUM).k
    small, large = (kernel.estimate(np.empty((m, 16384), "f4")) for m in (8192, 32768))
    assert 3.5 < large / small < 4 and not compilations
    loaded = package.loads(SUM.replace("0..N by", "0..i64(x[m, 0]) by")).k
    assert loaded.estimate(np.empty((4, 256), "f4")) is None
