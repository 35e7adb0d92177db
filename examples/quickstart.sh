#!/bin/sh
# Installs what is missing, builds build/bin/tilec, compiles the matmul, and runs and checks it: on the GPU if there is
# one, and otherwise on the interpreter.
set -eu
. "$(dirname "$0")/../tests/common.sh"

show() {
    echo "+ $*"
    "$@"
}

"$root/tests/setup.sh" build test
configure build
cmake --build "$root/build" --target tilec --parallel "$(nproc)"
cd "$root"
out=build/quickstart
mkdir -p $out

show build/bin/tilec examples/matmul.tile -o $out/matmul.ptx

if nvidia-smi --list-gpus >/dev/null 2>&1; then
    device=cuda place='the GPU'
else
    device=cpu place='the interpreter, because there is no GPU'
fi
show build/bin/tilec run examples/matmul.tile --device=$device M=500 N=504 K=520 --time \
    --save a=$out/a.npy --save b=$out/b.npy --save c=$out/c.npy

python3 - $out <<'PYTHON'
import sys, numpy as np

a, b, c = (np.load(f"{sys.argv[1]}/{name}.npy").astype(np.float64) for name in "abc")
np.testing.assert_allclose(c, a @ b.T, rtol=2**-8, atol=1e-3)  # half a unit in bf16's last place
PYTHON
echo "The product agrees with NumPy's in float64. It ran on $place."
