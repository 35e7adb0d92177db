"""Tunes a kernel for one call by running `tilec tune`, whose candidates may fault or hang, on copies of its tensors."""

from __future__ import annotations

import ctypes
import json
import math
import os
import struct
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

from . import _native
from ._binding import Binder
from ._command import command_path
from ._devices import open_device
from ._errors import CompileWarning, Error
from ._frameworks import HOST, row_major
from ._source import Knobs, expression, write_files
from ._types import SAFETENSORS_NAMES, TYPES

if TYPE_CHECKING:
    from ._binding import Given
    from ._native import _Tensor


def save_tensor(path: str, tensor: _Tensor, ordinal: int) -> None:
    """As a .safetensors file."""
    element, shape, _, _ = tensor
    data = ctypes.create_string_buffer(math.prod(shape) * TYPES[element][1])
    packed = element, shape, row_major(shape), ctypes.addressof(data)
    _native.copy_to_host(open_device(ordinal).handle, tensor, packed)
    if TYPES[element][0] == "e2m1x2":  # the file counts elements
        shape = (*shape[:-1], 2 * shape[-1])
    entry = {"dtype": SAFETENSORS_NAMES[element], "shape": list(shape), "data_offsets": [0, len(data)]}
    header = json.dumps({"tensor": entry}).encode()
    with open(path, "wb") as file:
        file.write(struct.pack("<Q", len(header)) + header)
        file.write(data)


def environment_for(ordinal: int, is_simulated: bool) -> dict[str, str]:
    """The command takes the first GPU that it can see."""
    if is_simulated:
        return os.environ | {"TILEC_CUDA_DRIVER": os.fsdecode(_native.simulator_path())}
    if ordinal in (HOST, 0):
        return dict(os.environ)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return os.environ | {"CUDA_VISIBLE_DEVICES": visible.split(",")[ordinal] if visible else str(ordinal)}


def tune(binder: Binder, flags: Sequence[str], given: Given, knobs: Knobs, ordinal: int) -> str:
    """Adds an entry to the program's tuning file, and gives the command's summary."""
    source = binder.source
    tuning = source.tuning or os.path.join(source.scratch_folder.name, "kernels.tuning")
    labels, knobs, _ = binder.bind(given, knobs)
    with tempfile.TemporaryDirectory(prefix="tilec-") as folder:
        arguments = []
        for name, argument in binder.known(labels, given):
            if isinstance(argument, list):
                raise Error(f"cannot tune {binder.name}: '{name}' is a list, which the tuner cannot pass")
            if not isinstance(argument, tuple):
                arguments.append(f"{name}={expression(name, argument)}")
                continue
            save_tensor(path := os.path.join(folder, f"{name}.safetensors"), argument, ordinal)
            arguments.append(f"{name}={path}")
            if name in binder.parameters and binder.parameters[name].type in binder.open_knobs:
                knobs.setdefault(binder.parameters[name].type, TYPES[argument[0]][0])  # as no file's type sets one

        copies = write_files(source.files, os.path.join(folder, "source"))
        words = *source.flags_for(binder.name, None, knobs), *flags, f"--tuning={tuning}", *arguments
        command = command_path(), "tune", copies + next(iter(source.files)), *words
        environment = environment_for(ordinal, source.is_simulated)
        done = subprocess.run(command, env=environment, capture_output=True, text=True, errors="replace", check=False)

    messages = done.stderr.replace(copies, "")
    if done.returncode:
        raise Error(f"cannot tune {binder.name}:\n{messages}")
    if "warning: " in messages:
        warnings.warn(messages, CompileWarning, stacklevel=3)
    source.tuning = tuning
    return done.stdout
