"""Runs tilec. Where the build has resident.c's program, each process keeps one of those for `tilec run`."""

import select
import subprocess
from pathlib import Path

residents: dict[Path, "subprocess.Popen[str]"] = {}


def run_resident(program: Path, words: list[str], folder: Path, timeout: float) -> tuple[int | None, str]:
    if program not in residents:
        residents[program] = subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    process = residents[program]
    assert process.stdin and process.stdout
    print(folder, *words, sep="\t", file=process.stdin, flush=True)
    status = None
    if select.select([process.stdout], [], [], timeout)[0]:
        answer = process.stdout.readline()
        status = int(answer) if answer else process.wait()
    if status != 0:  # a fault spoils the context, and only the end of its process stops a hung kernel
        residents.pop(program).kill()
        process.communicate()
    messages = folder / "messages"
    return status, messages.read_text(errors="replace") if messages.exists() else ""


def run_command(words: list[str], folder: Path, timeout: float) -> tuple[int | None, str]:
    """Gives the exit status, which is None if the time ran out, and the messages."""
    resident = Path(words[0]).parent.parent / "tests/resident"
    if words[1] == "run" and resident.is_file():
        return run_resident(resident, words[2:], folder, timeout)
    try:
        done = subprocess.run(
            words, cwd=folder, capture_output=True, text=True, errors="replace", timeout=timeout, check=False
        )
    except subprocess.TimeoutExpired:
        return None, ""
    return done.returncode, done.stderr
