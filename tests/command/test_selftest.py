"""`tilec selftest`, with the simulator as its driver."""

import re
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def card(simulator, tmp_path_factory):
    path, source = tmp_path_factory.mktemp("card") / "card.so", Path(__file__).with_name("faulty_card.c")
    flags = ["-shared", "-fPIC", "-Wl,--no-as-needed", f"-Wl,-rpath,{simulator.parent}"]
    subprocess.run(["cc", *flags, source, simulator, "-o", path], check=True)
    return path


@pytest.mark.parametrize("target, capability", [("sm_100f", "10.0"), ("sm_120f", "12.0")])
def test_every_kernel_passes_on_the_simulator(tilec, target, capability):
    done = tilec("selftest", "--device=sim", f"--arch={target}", env={"TILEC_SIM_CAPABILITY": capability})
    assert f"Target: {target}\n" in done.stdout
    assert len(re.findall(r"(?m)^\w+ +ok$", done.stdout)) == 10
    assert done.stdout.endswith("10 of 10 passed, on the simulator\n")


def test_the_simulator_as_a_driver_gives_no_speed(tilec, simulator):
    report = tilec("selftest", "transpose", env={"TILEC_CUDA_DRIVER": simulator, "TILEC_SIM_CAPABILITY": "10.0"}).stdout
    assert "the kernels are simulated" in report and "Target: sm_100\n" in report
    assert "/s" not in report


def test_the_report_has_the_card_the_driver_and_speeds(tilec, card):
    report = tilec("selftest", "transpose", "matmul", env={"TILEC_CUDA_DRIVER": card, "FAULT": ""}).stdout
    assert "GPU:    Card 0, compute capability 9.0, 3 SMs\nDriver: for CUDA 12.8\n" in report
    for name, unit, work in ("transpose", "GB/s", 4 * 8192 * 4096e-3), ("matmul", "TFLOP/s", 2e-6 * 4096**3):
        microseconds, speed = map(float, re.search(rf"{name} +ok +(\S+) us +(\d+) {unit}", report).groups())
        assert speed == pytest.approx(work / microseconds, rel=0.01, abs=0.5)


@pytest.mark.parametrize(
    "fault, line",
    [
        ("hang", r"the check had not ended after 3 s"),
        ("late hang", r"it agreed with the interpreter, but the timing had not ended"),
        ("crash", r"the check failed\ninternal error"),
        ("silence", r"the check failed\nerror: the GPU and the interpreter disagree"),
    ],
)
def test_a_failure_is_reported_and_the_rest_still_run(tilec, card, fault, line):
    environment = {"TILEC_CUDA_DRIVER": card, "FAULT": fault}
    report = tilec("selftest", "transpose", "softmax", "--timeout=3", env=environment, status=1).stdout
    assert re.search(rf"(?s)transpose +FAILED: {line}.*\nsoftmax +ok .*\n1 of 2 passed\n", report)


def test_without_a_driver_nothing_is_tested(tilec):
    done = tilec("selftest", env={"TILEC_CUDA_DRIVER": "./absent.so"}, status=1)
    assert "absent.so" in done.stderr and "nothing was tested" in done.stderr
    assert not done.stdout


@pytest.mark.parametrize(
    "word, message",
    [("copy.tile", "no kernel 'copy.tile', only vector_add"), ("--device=cpu", "cuda|sim"), ("-DT=f16", "does not go")],
)
def test_wrong_usage(tilec, word, message):
    assert message in tilec("selftest", word, status=2).stderr


@pytest.mark.gpu
def test_every_kernel_passes_on_the_gpu(tilec):
    assert tilec("selftest").stdout.endswith("10 of 10 passed\n")
