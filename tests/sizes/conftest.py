import numpy as np
import pytest


@pytest.fixture
def run(tilec, tmp_path):
    """Runs a file, or else source text, on a simulated GPU or on `device`, and gives the tensor `y`."""

    def call(source, *flags, device="sim", sms=16, **arguments):
        if "kernel" in source:
            (tmp_path / "k.tile").write_text(source)
        words = []
        for name, value in arguments.items():
            if isinstance(value, np.ndarray):
                np.save(tmp_path / f"{name}.npy", value)
            words.append(f"{name}={name}.npy" if isinstance(value, np.ndarray) else f"{name}={value}")
        file = "k.tile" if "kernel" in source else source
        tilec("run", file, f"--device={device}", "--save=y=result.npy", *flags, *words, env={"TILEC_SIM_SMS": sms})
        return np.load(tmp_path / "result.npy")

    return call


@pytest.fixture
def described(tilec, tmp_path):
    """The description of each variant that the source compiles to, in k.ptx."""

    def call(source, *flags):
        (tmp_path / "k.tile").write_text(source)
        tilec("k.tile", "-o", "k.ptx", *flags)
        return (tmp_path / "k.ptx").read_text().split("// end\n")[0].split("//   variant\n")[1:]

    return call
