#!/bin/sh
# Fuzzes one reader under ASan and UBSan: tests/fuzz/run.sh READER [SECONDS [LIBFUZZER-FLAG]...]
# An input that fails is saved in build-fuzz/found. Once the fault is mended, give it a name and keep it in corpus/.
set -eu
cd "$(dirname "$0")/../.."

reader=${1:?name a reader: tile, tilebc, tir, description, npy or safetensors}
seconds=${2:-120}
shift $(($# < 2 ? $# : 2))

case $reader in
tile) seeds=examples ;;
tilebc) seeds=tests/bytecode ;;
tir) seeds="tests/formats tests/interpreter" ;;
*) seeds= ;;
esac

CC=${CC:-clang-22} CXX=${CXX:-clang++-22} cmake -B build-fuzz -G Ninja -DTILEC_FUZZ=ON -DTILEC_SANITIZE=ON >/dev/null
cmake --build build-fuzz --target "fuzz-$reader"
mkdir -p build-fuzz/found "build-fuzz/grown/$reader" "tests/fuzz/corpus/$reader"
exec "build-fuzz/tests/fuzz/fuzz-$reader" -max_total_time="$seconds" -max_len=4096 -len_control=0 -timeout=25 \
    -artifact_prefix="build-fuzz/found/$reader-" "$@" "build-fuzz/grown/$reader" "tests/fuzz/corpus/$reader" $seeds
