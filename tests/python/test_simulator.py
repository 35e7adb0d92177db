"""`device="sim"`, and tuning, which can run there."""

import numpy as np
import pytest


@pytest.fixture(autouse=True)
def without_a_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(tmp_path / "absent.so"))


def test_runs_ptx_on_host_arrays(package, examples, compilations):
    a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype(np.float16) for shape in ((24, 40), (40, 16)))
    matmul = package.load(examples / "matmul.tile", device="sim", BM=64, BN=64).matmul
    np.testing.assert_array_equal(matmul(a, b.T), a @ b)
    assert len(compilations) == 1 and matmul(a[:0], b.T).shape == (0, 16)


def test_keeps_strides_and_what_lies_between_elements(package, path):
    kernels, x = package.load(path, device="sim"), np.arange(9, dtype=np.float32)
    kernels.axpy(x[0::3], x[7::-3], 10, z=x[2::3])
    assert x.tolist() == [0, 1, 7, 3, 4, 34, 6, 7, 61]
    with pytest.raises(package.LaunchError, match="overlaps"):
        kernels.axpy(x, x, 1, z=x)


def test_takes_pytorchs_tensors(package, path, real_torch):
    kernels, x = package.load(path, device="sim"), real_torch.ones(3)
    package.torch_op(kernels.bump, "test::bump")(x)
    assert (x.tolist(), kernels.count(5, N=2).tolist()) == ([3, 3, 3], [5, 6])


def test_a_fault_changes_no_tensor(package, monkeypatch, capfd):
    source = 'kernel k(inout x: f32[N]) { grid i in 0..N { x[i] += 1; assert(x[i] < 0, "not negative"); } }'
    x = np.zeros(2, np.float32)
    with pytest.raises(package.LaunchError):
        package.loads(source, "--debug", device="sim").k(x)
    assert x.tolist() == [0, 0] and "not negative" in "".join(capfd.readouterr())


def test_refuses_other_devices(package, path, fake_torch, recorded):
    with pytest.raises(ValueError, match="device is 'sim' or None"):
        package.load(path, device="cuda")
    with pytest.raises(package.LaunchError, match="takes tensors on the CPU"):
        package.load(path, device="sim").bump(fake_torch(recorded).put(np.zeros(2, np.float32)))


TUNABLE = """
import "../../examples/lib/row.tile";
kernel add<T = f32, B = 32 in [32, 64]>(inout x: T[N], step: f32, twice: bool) {
    grid i in 0..N by B { x[i +: B] += T(where(twice, 2 * step, step)); }
}
"""


def test_tunes_for_a_call(package, tmp_path, compilations):
    add, x = package.loads(TUNABLE, device="sim", tuning=tmp_path / "add.tuning").add, np.zeros((2, 50), np.float16)
    assert "add" in add.tune(x, 1.5, True, "--search=none", "--jobs=1")
    assert "kernel add<T = f16> on sm_90a for N = 100\n" in (tmp_path / "add.tuning").read_text()
    add(x, 1.5, True)
    assert (x == 3).all()


def test_later_calls_take_what_tuning_found(package, fake_torch, simulated, compilations):
    add, x = package.loads(TUNABLE).add, fake_torch(simulated).put(np.zeros(100, np.float32))
    add(x, 1, False)
    add.tune(x, 1, False, "--search=none", "--jobs=1")
    add(x, 1, False)
    assert [any(flag.startswith("--tuning") for flag in flags) for flags in compilations] == [False, True]
    assert (x.array.fetch() == 2).all()
    with pytest.raises(package.Error, match="(?s)cannot tune add.*--bogus"):
        add.tune(x, 1, False, "--bogus")
