"""Runs a kernel on NumPy arrays through `tilec run`: on the interpreter, the simulator or the GPU."""

from dataclasses import dataclass

import numpy as np
import pytest

from .command import run_command

TIMEOUT_SECONDS = {"interpreter": 60, "simulator": 120, "gpu": 40}


def spell(value):
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass
class Device:
    tilec: object  # the fixture
    kind: str  # a key of TIMEOUT_SECONDS
    arch: str = ""  # by default, the device's own
    driver: object = None
    schedule: str = "1"  # of the simulator

    def run(self, source, arguments, outputs, kernel=None, **knobs):
        """Returns the tensors that `outputs` names, with spaces between: one array, or a list of several.

        `source` is a path, or the text of a kernel. `arguments` holds arrays, lists of them and numbers.
        """
        folder = self.tilec.folder
        if isinstance(source, str):
            (folder / "kernel.tile").write_text(source)
            source = "kernel.tile"
        words = ["run", source, "--device=cpu" if self.kind == "interpreter" else "--device=cuda"]
        words += [f"--{flag}={value}" for flag, value in [("arch", self.arch), ("kernel", kernel)] if value]
        for name, value in knobs.items():
            words += ["-D", f"{name}={spell(value)}"]
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(folder / f"{name}.npy", value)
                value = f"{name}.npy"
            elif isinstance(value, list):
                for i, item in enumerate(value):
                    np.save(folder / f"{name}.{i}.npy", item)
                value = f"[{','.join(f'{name}.{i}.npy' for i in range(len(value)))}]"
            words.append(f"{name}={spell(value)}")
        lists = {name: len(value) for name, value in arguments.items() if isinstance(value, list)}
        saved = {name: [f"{name}.{i}.saved.npy" for i in range(lists.get(name, 1))] for name in outputs.split()}
        for name, files in saved.items():
            for file in files:
                (folder / file).unlink(missing_ok=True)
            words += ["--save", f"{name}=[{','.join(files)}]" if name in lists else f"{name}={files[0]}"]

        environment = {"TILEC_CUDA_DRIVER": self.driver, "TILEC_SIM_SCHEDULE": self.schedule} if self.driver else {}
        if self.kind == "gpu":
            status, messages = run_command([str(word) for word in (self.tilec, *words)], folder, TIMEOUT_SECONDS["gpu"])
            assert status == 0, f"exit status {status}\n{messages}"
        else:
            self.tilec(*words, env=environment, timeout=TIMEOUT_SECONDS[self.kind])
        loaded = {name: [np.load(folder / file) for file in files] for name, files in saved.items()}
        results = [arrays if name in lists else arrays[0] for name, arrays in loaded.items()]
        return results if len(results) > 1 else results[0]


@pytest.fixture(
    params=[
        "interpreter",
        "simulator-sm_90a",
        "simulator-sm_80",
        pytest.param("gpu", marks=pytest.mark.gpu),
        pytest.param("gpu-sm_80", marks=pytest.mark.gpu),
    ]
)
def device(request, tilec):
    """Repeats a test on everything that can run a kernel."""
    kind, _, arch = request.param.partition("-")
    return Device(tilec, kind, arch, request.getfixturevalue("simulator") if kind == "simulator" else None)
