"""Prints what `harness.measure` gives. In a suite's outcomes, by case, one is None where the whole case failed."""

import statistics

from targets import MOST_LOSS, TARGETS


def rates(outcome, us):
    text = f" {outcome['work'] / us / 1e6:7.2f} {outcome['unit']}" if outcome.get("work") else ""
    return text + (f" {outcome['traffic'] / us / 1e3:5.0f} GB/s" if outcome.get("traffic") else "")


def error_of(outcome):
    return outcome["predicted_us"] / outcome["contenders"][0]["us"] - 1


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
    if ours and "predicted_us" in outcome:
        print(f"  {'':28} {'predicted':14}{outcome['predicted_us']:9.1f} us {error_of(outcome):+5.0%}", flush=True)


def main_peer(others):
    """The first peer; but of several ceilings the slowest, since that one binds on this card."""
    peers = [entry for entry in others if entry["is_peer"]]
    if peers and all(entry.get("is_ceiling") and "us" in entry for entry in peers):
        return max(peers, key=lambda entry: entry["us"])
    return peers[0] if peers else {}


def baseline_of(others):
    return next((entry for entry in others if entry["name"] == "baseline"), {})


def compared(outcomes, pick):
    """Each case's ratio to the contender that `pick` gives, and the names of those."""
    ratios, names = {}, {}
    for name, outcome in outcomes.items():
        ours, *others = outcome["contenders"] if outcome else [{}]
        other = pick(others)
        if "us" in ours and "us" in other:
            ratios[name], names[other["name"]] = other["us"] / ours["us"], None
    return ratios, " or ".join(names)


def print_mean(ratios, against, count):
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
    scope = f"against {against}, in {len(ratios)} of {count} cases"
    print(f"  {scope}: geometric mean {mean:.3f}x, worst {ratios[worst]:.3f}x ({worst})", flush=True)
    return mean


def print_errors(outcomes):
    """Returns the median size of the predictions' errors, or None if there are no predictions."""
    errors = {name: abs(error_of(each)) for name, each in outcomes.items() if "predicted_us" in each}
    if not errors:
        return None
    median, worst = statistics.median(errors.values()), max(errors, key=errors.get)
    print(f"  {len(errors)} predictions: median error {median:.1%}, worst {errors[worst]:.0%} ({worst})", flush=True)
    return median


def print_summary(suite, outcomes, is_whole):
    """Against each case's main peer, and if all of them ran, against the suite's target."""
    ratios, peers = compared(outcomes, main_peer)
    timed = {name: each for name, each in outcomes.items() if each and "us" in each["contenders"][0]}
    error = print_errors(timed)
    if ratios:
        mean = print_mean(ratios, peers, len(outcomes))
        only_predicted = [each for each in timed.values() if "predicted_us" in each and len(each["contenders"]) == 1]
        if suite in TARGETS and is_whole and len(ratios) + len(only_predicted) == len(outcomes):
            misses = TARGETS[suite].misses(ratios, mean, error)
            print(f"  target missed: {'; '.join(misses)}" if misses else "  target met", flush=True)


def print_baseline(outcomes):
    """Returns whether the suite kept its speed."""
    ratios, name = compared(outcomes, baseline_of)
    kept = not ratios or print_mean(ratios, name, len(outcomes)) >= 1 - MOST_LOSS
    if not kept:
        print(f"  FAILED: more than {MOST_LOSS:.0%} slower than the baseline", flush=True)
    return kept


def json_rows(suite, name, outcome):
    """The main peer's row comes first."""
    ours, *others = outcome["contenders"]
    return [
        {"suite": suite, "case": name, "tilec_us": ours["us"], "peer": peer["name"], "peer_us": peer["us"]}
        for peer in sorted(others, key=lambda entry: entry is not main_peer(others))
        if (peer["is_peer"] or peer["name"] == "baseline") and "us" in peer and "us" in ours
    ]
