"""Results, caching and errors, on the simulator."""

import sys

import numpy as np
import pytest


@pytest.fixture(params=["with the exchange API", "without"])
def torch(request, fake_torch, simulated):
    return fake_torch(simulated, has_exchange_api=request.param != "without")


@pytest.fixture
def kernels(package, path):
    return package.load(path)


def ramp(count, dtype=np.float32):
    return np.arange(count, dtype=dtype)


def test_allocates_and_returns_one_output(kernels, torch):
    z = kernels.axpy(torch.put(ramp(100)), torch.put(np.ones(100, np.float32)), 2.5)
    np.testing.assert_array_equal(z.array.fetch(), 2.5 * ramp(100) + 1)


def test_returns_several_outputs_or_none(kernels, torch):
    low = torch.put(ramp(3))
    outputs = kernels.bounds(torch.put(ramp(12).reshape(3, 4)), low=low, high=None)
    assert outputs[0] is low
    assert [tensor.array.fetch().tolist() for tensor in outputs] == [[0, 4, 8], [3, 7, 11]]
    assert kernels["bump"](low) is None
    assert low.array.fetch().tolist() == [2, 6, 10]


def test_takes_scalars_and_extents_by_name(kernels, torch):
    assert kernels.count(2**63, N=2).array.fetch().tolist() == [2**63, 2**63 + 1]
    assert kernels.count(N=np.int32(3), start=5).array.fetch().tolist() == [5, 6, 7]
    assert kernels.count(1, N=0).shape == (0,)


def test_takes_the_array_interface_without_pytorch(package, kernels, simulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    x, y, z = simulated.array(ramp(21)[1::2]), simulated.array(ramp(10)[::-1]), simulated.array(ramp(10))
    assert kernels.axpy(x, y, np.float32(2), z=z) is z
    np.testing.assert_array_equal(z.fetch(), 2 * ramp(21)[1::2] + ramp(10)[::-1])
    with pytest.raises(package.LaunchError, match="allocating 'z' needs PyTorch"):
        kernels.axpy(x, y, 2)


def test_takes_dlpack(package, kernels, simulated, producers):
    for producer in producers:
        x, y, z = (producer(simulated.array(view)) for view in (ramp(21)[1::2], ramp(10)[::-1], ramp(10)))
        assert kernels.axpy(x, y, 2, z=z) is z
        np.testing.assert_array_equal(z.array.fetch(), 2 * ramp(21)[1::2] + ramp(10)[::-1])
        with pytest.raises(package.LaunchError, match="no type for"):
            kernels.bump(producer(simulated.array(ramp(2, np.complex64))))
    with pytest.raises(package.LaunchError, match="read-only"):
        kernels.bump(producers[1](simulated.array(ramp(2)), read_only=True))


def test_interprets_numpy_arrays(package, kernels, monkeypatch, tmp_path):
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(tmp_path / "absent.so"))
    z = kernels.axpy(ramp(21, np.float16)[1::2], ramp(10, np.float16)[::-1], 2)
    assert z.dtype == np.float16 and z.tolist() == (2 * ramp(21)[1::2] + ramp(10)[::-1]).tolist()
    x = ramp(4)
    kernels.bump(x[::2])
    assert x.tolist() == [2, 1, 4, 3]
    with pytest.raises(package.LaunchError, match=r"^(?!error)\w+: .*overlaps"):
        kernels.axpy(x, x, 1, z=x)
    with pytest.raises(package.LaunchError, match="read-only"):
        kernels.bump(np.broadcast_to(x, 4))


def test_loads_a_string_with_imports_beside_its_file(package, capsys):
    source = """
        import "../../examples/lib/row.tile";
        kernel show(x: f32[N]) { grid i in 0..1 { print(row_tile(N)); } }
    """
    package.loads(source).show(ramp(1025))
    assert capsys.readouterr().out == "2048\n"


def test_knobs_follow_types_and_shapes(kernels, torch):
    for dtype in np.float16, np.float64:
        z = kernels.axpy(torch.put(ramp(5, dtype)), torch.put(ramp(5, dtype)), 1).array.fetch()
        assert z.dtype == dtype and z.tolist() == [0, 2, 4, 6, 8]
    for width in 3, 6, 3:
        assert kernels.bounds(torch.put(ramp(width).reshape(1, width)))[1].array.fetch().tolist() == [width - 1]


def test_sets_knobs(package, path, torch):
    x = torch.put(ramp(2))
    package.load(path, BY=(1e-05, -0.5)).bump(x)
    assert x.array.fetch().tolist() == [-0.5, 0.5]
    package.load(path, NEGATE=True).bump(x, torch.put(ramp(2)))
    assert x.array.fetch().tolist() == [0.5, 0.5]
    for half in "f16", np.float16, np.dtype("float16"):
        with pytest.raises(package.LaunchError, match="'x' holds f32, but must hold f16"):
            package.load(path, T=half).axpy(x, x, 1)
    with pytest.raises(TypeError, match="the knob B takes"):
        package.load(path, B=object())


def test_compiles_once_for_each_set_of_facts(kernels, torch, compilations):
    for count, alpha in (64, 1), (64, 2.0), (128, 3):
        kernels.axpy(torch.put(ramp(count)), torch.put(ramp(count)), alpha)
    assert len(compilations) == 1
    z = kernels.axpy(torch.put(ramp(65)[1:]), torch.put(ramp(64)), 1)
    assert len(compilations) == 2
    np.testing.assert_array_equal(z.array.fetch(), 2 * ramp(64) + 1)


def test_multiplies_a_transposed_operand(package, examples, torch):
    a, b = (np.random.default_rng(0).integers(-3, 4, shape).astype(np.float16) for shape in ((24, 40), (40, 16)))
    c = package.load(examples / "matmul.tile", BM=64, BN=64).matmul(torch.put(a), torch.put(b.T))
    np.testing.assert_array_equal(c.array.fetch(), a @ b)
