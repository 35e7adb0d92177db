"""The `tilec` command of a wheel, and `python -m tilec`."""

import os
import signal
import sys

from ._command import command_path


def main() -> None:
    command = command_path()
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
