#!/bin/sh
# Runs the formatters and linters, installing what is missing first. All of them run, even if one fails.
set -eu
. "$(dirname "$0")/common.sh"

"$root/tests/setup.sh" build lint
build build >/dev/null # clang-tidy needs the generated sources, and the flags of each file
cd "$root"

sources() {
    find include src frontend ir passes backend-ptx runtime tests examples -type f "$@" | sort
}

clang_tool() {
    command -v "$1-22" || echo "$1"
}

status=0
check() {
    echo "lint: $1"
    "$1" || status=1
}

c_format() {
    sources -name '*.[ch]' | xargs "$(clang_tool clang-format)" --dry-run --Werror
}

c_tidy() {
    sources -name '*.c' | while read -r file; do
        if grep -qF "/$file\"" build/compile_commands.json; then echo "$file"; fi
    done | xargs -P "$(nproc)" -n 1 "$(clang_tool clang-tidy)" -p build --quiet >build/tidy.log 2>&1 && return
    grep -v 'Processing file\|warnings generated' build/tidy.log
    return 1
}

python_format() {
    ruff format --check --quiet .
}

python_lint() {
    ruff check --quiet .
}

python_types() {
    sources -name '*.py' -not -path 'tests/*' | xargs mypy --no-error-summary
}

for each in c_format c_tidy python_format python_lint python_types; do
    check $each
done
exit $status
