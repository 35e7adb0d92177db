#!/usr/bin/env python3
"""Times tilec's kernels against the vendor's library and Triton, after checking every result. Needs PyTorch and a GPU.

Each ratio is a contender's time over tilec's, so above 1 tilec is the faster.
"""

import argparse
import ast
import contextlib
import json
import os
import queue
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

import compile_scaling  # noqa: E402
import compile_time  # noqa: E402
from builds import BASELINE  # noqa: E402
from summary import json_rows, print_baseline, print_outcome, print_summary  # noqa: E402
from support.worker import Worker, WorkerError  # noqa: E402


def suites_of(path):
    """The keys of a module's SUITES, read without importing it: that would need PyTorch."""
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "SUITES":
            return [key.value for key in statement.value.keys]
    return []


MODULES = {suite: path.stem for path in sorted(HERE.glob("*.py")) if path.name != "run.py" for suite in suites_of(path)}
SUITES = [*MODULES, "compile-time", "compile-scaling"]

# These measure in their own ways, with one build. The first few time the host, and gain nothing from being prepared.
HOST_SUITES = ["compile", "cutile-compile", "launch", "launch-c", "compile-time", "compile-scaling"]
SINGLE_BUILD_SUITES = [*HOST_SUITES, "cutile", "model", "adamw", "finetune", "ahead-of-time", "estimate", "invariant"]
SLOW_TO_COMPILE = ["finetune", "model", "moe", "rows"]  # their peers are, so they are prepared first
MOST_JOBS = 12  # each holds a case's tensors, up to 5 GB


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add, jobs = parser.add_argument, min(MOST_JOBS, len(os.sched_getaffinity(0)))
    add("--suite", action="append", choices=SUITES, help="a suite to run; may be repeated (default: all)")
    add("--case", action="append", metavar="TEXT", help="only cases whose name contains this; may be repeated")
    add("--json", type=Path, metavar="FILE", help="write one row for each case and peer")
    add("--quick", action="store_true", help="leave out the peers that take seconds to compile: Triton, torch.compile")
    add(
        "--also",
        action="append",
        default=[],
        metavar="WORDS",
        help="also time tilec with these knobs, flags or .tile file, as in --also='BN=128 --stages=6'; may be repeated",
    )
    add("--no-peers", dest="peers", action="store_false", help="time only tilec, with --also and --baseline")
    add(
        "--baseline",
        type=Path,
        metavar="CHECKOUT",
        help="also time this checkout's build/, on its own examples, and fail if a suite is over 2%% slower than there",
    )
    add("--jobs", type=int, default=jobs, metavar="N", help="processes that compile first (default: %(default)s)")
    add("--rounds", type=int, default=31, metavar="N", help="replays of each contender (default: %(default)s)")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="the limit for one case (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.baseline:
        if not (options.baseline / "build/python/tilec").is_dir():
            parser.error(f"{options.baseline} has no build/python/tilec")
        options.also.append(f"{BASELINE}{options.baseline.resolve()}")
        options.suite = options.suite or [suite for suite in SUITES if suite not in SINGLE_BUILD_SUITES]
    options.suite = list(dict.fromkeys(options.suite or SUITES))
    return options


def call(worker, function, suite, options, **arguments):
    if "name" in arguments:
        arguments |= {"peers": options.peers, "quick": options.quick, "extras": options.also}
    arguments |= {"module": MODULES[suite], "suite": suite}
    return worker.call(HERE / "harness.py", function, arguments, options.timeout)


def choose(names, options):
    return [name for name in names if not options.case or any(text in name for text in options.case)]


def prepare(worker, options):
    """Compiles for all the cases at once, before any is timed. What fails here fails again then, with its message."""
    start, cases = time.monotonic(), queue.SimpleQueue()
    for suite in sorted(set(options.suite) - set(HOST_SUITES), key=lambda suite: (suite not in SLOW_TO_COMPILE, suite)):
        with contextlib.suppress(WorkerError):
            for name in choose(call(worker, "describe", suite, options)[1], options):
                cases.put((suite, name))

    def work():
        with contextlib.closing(Worker()) as own, contextlib.suppress(queue.Empty):
            while True:
                suite, name = cases.get_nowait()
                with contextlib.suppress(WorkerError):
                    call(own, "prepare", suite, options, name=name)

    if (count := cases.qsize()) > 1:
        with ThreadPoolExecutor(options.jobs) as threads:
            for job in [threads.submit(work) for _ in range(options.jobs)]:
                job.result()
        print(f"prepared {count} cases in {time.monotonic() - start:.0f} s", flush=True)


def run_suite(worker, suite, options, rows):
    """Adds to `rows`, and returns whether each case that was run passed."""
    if suite not in MODULES:
        return [compile_time.report() if suite == "compile-time" else compile_scaling.report(options.case)]

    start, (card, names) = time.monotonic(), call(worker, "describe", suite, options)
    print(f"{suite}, on {card}", flush=True)
    passed, outcomes = [], dict.fromkeys(choose(names, options))
    for name in outcomes:
        try:
            outcome = call(worker, "measure", suite, options, name=name, rounds=options.rounds)
        except WorkerError as error:
            print(f"  {name:28} FAILED: {error}", flush=True)
            passed.append(False)
            continue
        outcomes[name] = outcome
        print_outcome(name, outcome)
        passed.append(not any("error" in entry for entry in outcome["contenders"]))
        rows += json_rows(suite, name, outcome)
        if options.json:
            options.json.write_text(json.dumps(rows, indent=1) + "\n")
    print_summary(suite, outcomes, is_whole=len(outcomes) == len(names))
    if not print_baseline(outcomes):
        passed.append(False)
    print(f"  took {time.monotonic() - start:.0f} s", flush=True)
    return passed


def main():
    options = parse_options()
    worker, rows, passed = Worker(), [], []
    try:
        if options.jobs > 1:
            os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # or each job starts a pool of its own
            prepare(worker, options)
        for suite in options.suite:
            try:
                passed += run_suite(worker, suite, options, rows)
            except WorkerError as error:
                print(f"{suite} could not run: {str(error).splitlines()[-1]}", file=sys.stderr)
                passed.append(False)
    finally:
        worker.close()
    if not passed:
        print("no case matches --case", file=sys.stderr)
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
