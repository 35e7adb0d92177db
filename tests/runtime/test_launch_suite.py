"""The launch-c suite builds, and each of its contenders gives the right result. Its times mean nothing here."""

import importlib
from pathlib import Path

import pytest


@pytest.mark.parametrize("case", ["plain, changing tensors", "TMA"])
def test_on_the_simulator(case, simulator, ptxas, monkeypatch):
    tests = Path(__file__).resolve().parents[1]
    monkeypatch.setenv("TILEC_CUDA_DRIVER", str(simulator))
    monkeypatch.syspath_prepend(tests)
    monkeypatch.syspath_prepend(tests / "bench")
    suite = importlib.import_module("launch_c")
    outcome = suite.measure(suite.SUITES["launch-c"][case](), quick=False, extras=[], rounds=1, calls=2)
    assert [entry["name"] for entry in outcome["contenders"] if entry["us"] > 0] == ["tilec", "cuLaunchKernel", "...Ex"]
