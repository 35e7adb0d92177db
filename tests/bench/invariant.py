"""What `with invariant = true` costs: examples with it, against the same without."""

from dataclasses import replace
from functools import partial

import rows
import untuned
from harness import Contender, kernel_run, on_first_use
from support.project import ROOT


def invariant(make, end_of_grid, *shape):
    case = make(*shape)
    run = partial(kernel_run, case.kernel, case.output_name)
    edits = {f"{end_of_grid} {{": f"{end_of_grid} with invariant = true {{"}
    if case.kernel != "matmul":
        edits['import "'] = f'import "{ROOT}/examples/'
    plain = Contender("plain", on_first_use(lambda: run([case.source, *case.words])))
    return replace(case, tilec=partial(run, edits=edits), peers=[plain])


matmul = partial(invariant, untuned.matmul, "0..N by BN")
attend = partial(invariant, untuned.attend, "0..M by BM")
softmax = partial(invariant, untuned.softmax, "0..M")
rmsnorm = partial(invariant, rows.rmsnorm_case, "0..M")

SUITES = {
    "invariant": {
        "matmul 1x4096x4096": partial(matmul, 1, 4096, 4096),
        "matmul 256x4096x4096": partial(matmul, 256, 4096, 4096),
        "matmul 2048x2048x2048": partial(matmul, 2048, 2048, 2048),
        "attention 4x16x4096x128 causal": partial(attend, 4, 16, 4096, 4096, 128, True),
        "softmax 16384x4096": partial(softmax, 16384, 4096),
        "rmsnorm 16384x4096": partial(rmsnorm, 16384, 4096),
    }
}
