"""For the suites that time the host."""

import statistics


def summarize(times):
    """A suite's `measure` result, from the microseconds of each contender's rounds. tilec's come first."""
    entries = []
    for name, rounds in times.items():
        ordered, median = sorted(rounds), statistics.median(rounds)
        spread = (ordered[len(rounds) * 3 // 4] - ordered[len(rounds) // 4]) / median
        entries.append({"name": name, "is_peer": bool(entries), "us": median, "spread": spread})
    return {"contenders": entries}
