"""Brings in tests/support and its `device` fixture, and runs the tests marked `isolated` in a worker process."""

import inspect
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parent.parent))

from support.devices import device  # noqa: E402, F401
from support.worker import Worker, WorkerError  # noqa: E402

TIMEOUT_SECONDS = 90

worker = Worker()


def pytest_configure(config):
    config.addinivalue_line("markers", "isolated: runs in a worker process, so that its faults and hangs end with it")


def pytest_unconfigure():
    worker.close()


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not pyfuncitem.get_closest_marker("isolated"):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.function).parameters}
    try:
        worker.call(pyfuncitem.path, pyfuncitem.originalname, arguments, TIMEOUT_SECONDS)
    except WorkerError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    return True
