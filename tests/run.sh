#!/bin/sh
# Builds tilec and runs every test, installing what is missing first. Tests that need a GPU say when they are skipped.
#
#   tests/run.sh [plain] [sanitize]     both by default
set -eu
. "$(dirname "$0")/common.sh"

# run_tests FOLDER [CTEST_OPTION]...
run_tests() {
    folder=$root/$1
    shift
    ctest --test-dir "$folder" --output-on-failure --no-tests=error --parallel "$(nproc)" "$@"
    grep -h '^SKIPPED\|^\[  SKIPPED \] [a-z]' "$folder/Testing/Temporary/LastTest.log" || true
}

"$root/tests/setup.sh" build test
[ $# != 0 ] || set -- plain sanitize
for kind in "$@"; do
    case $kind in
    plain)
        build build
        run_tests build
        ;;
    sanitize)
        # The unit tests, and the tests of all that reads a user's files.
        build build-sanitize -DTILEC_SANITIZE=ON
        run_tests build-sanitize -R '_test$|^fuzz-|^(command|faults|formats|language|passes)[.]|^conformance[.]interpreter'
        ;;
    *)
        echo "usage: $0 [plain] [sanitize]" >&2
        exit 2
        ;;
    esac
done
