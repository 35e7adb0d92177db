"""What each suite aims at, as ratios to the main peer of its cases."""

from dataclasses import dataclass, field

MOST_LOSS = 0.02  # of a suite's geometric mean, against a baseline


@dataclass
class Target:
    mean: float = 0  # geometric
    each: float = 0
    exceptions: dict[str, float] = field(default_factory=dict)  # to `each`, by the start of a case's name
    median_error: float | None = None  # of predicted times, as a fraction of the measured ones

    def misses(self, ratios, mean, error=None):
        """What falls short, in words."""
        found = [f"the mean is under {self.mean:.2f}"] if mean < self.mean else []
        if self.median_error is not None and error >= self.median_error:
            found.append(f"the median error is not under {self.median_error:.0%}")
        for name, ratio in ratios.items():
            least = next((value for start, value in self.exceptions.items() if name.startswith(start)), self.each)
            found += [f"{name} is under {least:.2f}"] if ratio < least else []
        return found


TARGETS = {
    "respelled": Target(mean=0.95, each=0.85),
    "workloads": Target(mean=0.75, each=0.80, exceptions={"mamba2": 0.40, "mla": 0.60, "w4a16": 0.60, "expert": 0.60}),
    "fused": Target(mean=0.95, each=0.90),
    "untuned": Target(mean=1.00, each=0.85),
    "drawn": Target(mean=1.00, each=0.85),
    "ahead-of-time": Target(mean=0.95),
    "estimate": Target(mean=0.95, median_error=0.15),
    "gemm-wide": Target(each=0.85),
    "attention-fp8": Target(mean=1.30),
    "attention-backward": Target(each=1.00),
    "attention-window": Target(each=0.70),
    "mla": Target(each=0.75),
    "decode": Target(each=0.95),
    "rows": Target(mean=0.95, each=0.90),
    "w4a16": Target(mean=3.0),
    "cutile": Target(mean=1.05, each=0.90),
    "mxfp4": Target(mean=3.0),
    "sparse": Target(each=1.30),
    "cutile-compile": Target(each=2.0),
    "topk": Target(mean=2.0, each=1.5),
    "histogram": Target(mean=0.70, each=0.60),
    "adamw": Target(each=1.00),
}
