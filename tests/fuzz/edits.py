#!/usr/bin/env python3
"""Makes one random edit to the IR that a pass's file test expects, and compiles it on to PTX. Whatever the edit, tilec
must compile the IR or refuse it. Failures are grouped by their message, and the shortest input of each group is kept.

Mutated bytes seldom get past the reader. These edits keep the grammar, so they reach the passes and the back end."""

import argparse
import random
import re
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STAGES = ["simplify", "tiling", "place", "pipeline", "layout", "schedule", "shared-alloc", "sync"]
NUMBERS = [0, 1, 2, 3, 4, 7, 8, 16, 33, 64, 128, 1000, 65536]


def replace_one(dice, text, pattern, replacement):
    """Replaces one match of the pattern by what the function makes of it."""
    matches = list(re.finditer(pattern, text, flags=re.MULTILINE))
    if not matches:
        return text
    match = dice.choice(matches)
    return text[: match.start()] + replacement(match) + text[match.end() :]


def drop_statement(dice, text):
    return replace_one(dice, text, r"^ +[a-z].*[^{]\n", lambda _: "")


def drop_attribute(dice, text):
    word = r"[a-z_]+( = (\w+|\[[^]]*\]))?"
    return replace_one(dice, text, rf"(?<=\{{){word}, |, {word}(?=[,}}])| \{{{word}\}}", lambda _: "")


def change_number(dice, text):
    return replace_one(dice, text, r"(?<![%#\w-])(?<!tile-ir )\d+\b(?!\.)", lambda _: str(dice.choice(NUMBERS)))


def change_operand(dice, text):
    """For another value of the same type."""
    types = dict(re.findall(r"(%\w+): (.*?)(?= =|, %|\) \{)", text))

    def another(match):
        earlier = [name for name in types if types[name] == types.get(match[0]) and f"{name}:" in text[: match.start()]]
        return dice.choice(earlier or [match[0]])

    return replace_one(dice, text, r"%\w+\b(?!:)", another)


def change_layout(dice, text):
    """Of one value, for another of the kernel's or for none."""
    names = re.findall(r"^ *(#\d+) =", text, flags=re.MULTILINE)
    return replace_one(dice, text, r"(?<=\]) #\d+", lambda _: dice.choice(["", *(f" {name}" for name in names)]))


def change_choice(dice, text):
    choices = {"via": ["tma", "cp_async", "threads", "staging"], "unit": ["wgmma", "mma_sync", "fma"]}
    return replace_one(dice, text, r"\b(via|unit) = \w+", lambda m: f"{m[1]} = {dice.choice(choices[m[1]])}")


def change_stage(dice, text):
    return replace_one(dice, text, r"^stage .*", lambda _: f"stage {dice.choice(STAGES)}")


def move_line(dice, text):
    lines = text.splitlines(keepends=True)
    line = lines.pop(dice.randrange(4, len(lines)))
    lines.insert(dice.randrange(4, len(lines)), line)
    return "".join(lines)


EDITS = [
    drop_statement,
    drop_attribute,
    change_number,
    change_operand,
    change_layout,
    change_choice,
    change_stage,
    move_line,
]


def originals():
    """Each kernel's IR, with the flag for its target."""
    for case in sorted(ROOT.glob("tests/passes/*/*.tile")):
        text = case.with_suffix(".expected").read_text()
        if text.startswith("tile-ir"):
            yield text, re.findall(r"--arch=\w+", case.read_text().partition("\n")[0])


def edited(seed, kernels):
    dice = random.Random(seed)
    while True:
        text, flags = dice.choice(kernels)
        if (changed := dice.choice(EDITS)(dice, text)) != text:
            return changed, flags


def confine():
    resource.setrlimit(resource.RLIMIT_CPU, (3, 3))
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


def outcome(command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", preexec_fn=confine, check=False)
    if done.returncode in (0, 1):
        return "refused" if done.returncode else "compiled"
    first = re.sub(r"^\S*\.tir[\d:]* ", "", done.stderr.partition("\n")[0])
    return f"exit status {done.returncode} {re.sub(r'[0-9]+', '#', first)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("count", type=int, help="how many edits to try")
    parser.add_argument("--tilec", type=Path, default=ROOT / "build/bin/tilec", metavar="PATH")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="where failing inputs go")
    options = parser.parse_args()

    kernels = list(originals())
    folder = Path(tempfile.mkdtemp(prefix="tilec-edits-", dir=options.keep))
    groups = {"compiled": [], "refused": []}
    for seed in range(options.count):
        text, flags = edited(seed, kernels)
        (folder / "edited.tir").write_text(text)
        groups.setdefault(outcome([options.tilec, folder / "edited.tir", *flags]), []).append((seed, text, flags))
    (folder / "edited.tir").unlink(missing_ok=True)

    compiled, refused = len(groups.pop("compiled")), len(groups.pop("refused"))
    for message, cases in groups.items():
        seed, text, flags = min(cases, key=lambda case: len(case[1]))
        (folder / f"{seed}.tir").write_text(text)
        print(f"{len(cases)} failed: {message}\n    {shlex.join([str(options.tilec), f'{folder}/{seed}.tir', *flags])}")
    if not groups:
        folder.rmdir()
    print(f"{compiled} compiled, {refused} refused, {options.count - compiled - refused} failed")
    return 1 if groups else 0


if __name__ == "__main__":
    sys.exit(main())
