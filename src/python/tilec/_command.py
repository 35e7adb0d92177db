"""Finds the `tilec` command that goes with this package."""

from pathlib import Path


def command_path() -> str:
    package = Path(__file__).resolve().parent
    in_wheel, in_build_folder = package / "bin/tilec", package.parent.parent / "bin/tilec"
    return str(in_wheel if in_wheel.exists() else in_build_folder)
