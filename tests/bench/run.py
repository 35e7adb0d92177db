#!/usr/bin/env python3
"""Times tilec's kernels against the vendor's library and Triton, after checking every result. Needs PyTorch and a GPU.

Each ratio is a contender's time over tilec's, so above 1 tilec is the faster.
"""

import argparse
import ast
import json
import statistics
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent))

import compile_scaling  # noqa: E402
import compile_time  # noqa: E402
from support.worker import Worker, WorkerError  # noqa: E402


def suites_of(path):
    """The keys of a module's SUITES, read without importing it: that would need PyTorch."""
    for statement in ast.parse(path.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.Assign) and ast.unparse(statement.targets[0]) == "SUITES":
            return [key.value for key in statement.value.keys]
    return []


MODULES = {suite: path.stem for path in sorted(HERE.glob("*.py")) if path.name != "run.py" for suite in suites_of(path)}
SUITES = [*MODULES, "compile-time", "compile-scaling"]


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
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
    add("--rounds", type=int, default=31, metavar="N", help="replays of each contender (default: %(default)s)")
    add("--timeout", type=float, default=120, metavar="SECONDS", help="the limit for one case (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return options


def rates(outcome, us):
    text = f" {outcome['work'] / us / 1e6:7.2f} {outcome['unit']}" if outcome.get("work") else ""
    return text + (f" {outcome['traffic'] / us / 1e3:5.0f} GB/s" if outcome.get("traffic") else "")


def print_outcome(name, outcome):
    """One line for each contender, tilec's first."""
    ours = outcome["contenders"][0].get("us")
    for i, entry in enumerate(outcome["contenders"]):
        if "error" in entry:
            figures = f"FAILED: {entry['error']}"
        else:
            ratio = f"{entry['us'] / ours:7.3f}x" if ours and i else ""
            figures = f"{entry['us']:9.1f} us ±{entry['spread']:4.0%}{rates(outcome, entry['us'])}{ratio}"
        print(f"  {'' if i else name:28} {entry['name']:14}{figures}", flush=True)


def print_summary(outcomes):
    """Against each case's first peer. An outcome is None where the whole case failed."""
    ratios, peers = {}, {}
    for name, outcome in outcomes.items():
        ours, *others = outcome["contenders"] if outcome else [{}]
        peer = next((entry for entry in others if entry["is_peer"]), {})
        if "us" in ours and "us" in peer:
            ratios[name], peers[peer["name"]] = peer["us"] / ours["us"], None
    if ratios:
        mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
        scope = f"against {' or '.join(peers)}, in {len(ratios)} of {len(outcomes)} cases"
        print(f"  {scope}: geometric mean {mean:.3f}x, worst {ratios[worst]:.3f}x ({worst})", flush=True)


def json_rows(suite, name, outcome):
    ours, *others = outcome["contenders"]
    return [
        {"suite": suite, "case": name, "tilec_us": ours["us"], "peer": peer["name"], "peer_us": peer["us"]}
        for peer in others
        if peer["is_peer"] and "us" in peer and "us" in ours
    ]


def run_suite(worker, suite, options, rows):
    """Adds to `rows`, and returns whether each case that was run passed."""
    if suite not in MODULES:
        return [compile_time.report() if suite == "compile-time" else compile_scaling.report(options.case)]

    def call(function, **arguments):
        arguments |= {"module": MODULES[suite], "suite": suite}
        return worker.call(HERE / "harness.py", function, arguments, options.timeout)

    card, names = call("describe")
    chosen = [name for name in names if not options.case or any(text in name for text in options.case)]
    print(f"{suite}, on {card}", flush=True)
    passed, outcomes = [], dict.fromkeys(chosen)
    for name in chosen:
        try:
            outcome = call("measure", name=name, quick=options.quick, extras=options.also, rounds=options.rounds)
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
    print_summary(outcomes)
    return passed


def main():
    options = parse_options()
    worker, rows, passed = Worker(), [], []
    try:
        for suite in dict.fromkeys(options.suite or SUITES):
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
