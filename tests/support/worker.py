"""Runs GPU code in a process of its own, so that one kernel's fault or hang does not take later work with it.

A fault leaves a CUDA context unusable, and only ending the process stops a hung kernel. The process lives for as long
as its GPU answers. The next one is forked from a server that has already imported PyTorch, which takes seconds.
"""

import functools
import importlib.util
import multiprocessing
import os
import time
import traceback
from pathlib import Path

HANG_SECONDS = 10


class WorkerError(Exception):
    """A call raised an exception, crashed or ran out of time."""


class GpuHang(BaseException):
    """No `except Exception` can recover from this, so none catches it."""


def wait_for_gpu():
    """`torch.cuda.synchronize()`, which gives up when the current stream seems to hang."""
    import torch

    deadline = time.monotonic() + HANG_SECONDS
    while not torch.cuda.current_stream().query():
        if time.monotonic() > deadline:
            raise GpuHang(f"the GPU is still busy after {HANG_SECONDS} s")
        time.sleep(0.0002)
    torch.cuda.synchronize()


def gpu_answers():
    try:
        wait_for_gpu()
    except (Exception, GpuHang):
        return False
    return True


@functools.cache
def load(path):
    spec = importlib.util.spec_from_file_location(Path(path).stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def serve(pipe):
    """Answers each (path, name, arguments) with (result, error, whether this process is still of use)."""
    while True:
        path, name, arguments = pipe.recv()
        try:
            pipe.send((getattr(load(path), name)(**arguments), None, True))
        except BaseException as error:  # pytest's outcomes are no Exception either
            pipe.send((None, traceback.format_exc(), not isinstance(error, GpuHang) and gpu_answers()))


class Worker:
    def __init__(self):
        self.process = self.pipe = None

    def call(self, path, name, arguments, timeout):
        """Calls the function `name` of the Python file at `path`, and returns its result."""
        if not self.process:
            self.start()
        try:
            self.pipe.send((os.fspath(path), name, arguments))
            answered = self.pipe.poll(timeout)
            result, error, usable = self.pipe.recv() if answered else (None, f"no answer after {timeout} s", False)
        except (EOFError, OSError):
            self.process.join(1)
            result, error, usable = None, f"the process ended with status {self.process.exitcode}", False
        if not usable:
            self.close()
        if error:
            raise WorkerError(error)
        return result

    def start(self):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch"])
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs,))
        self.process.start()
        theirs.close()

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join(HANG_SECONDS)
            self.pipe.close()
        self.process = self.pipe = None
