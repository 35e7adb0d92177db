# Sourced by the project's scripts, each of which lies one folder below the root.

root=$(cd "$(dirname "$0")/.." && pwd)
deps=$root/.deps
PATH=$deps/venv/bin:$PATH:$deps/cuda/bin

has() {
    command -v "$1" >/dev/null
}

# configure FOLDER [OPTION]...: a new folder uses Ninja, and an old one keeps its generator.
configure() {
    folder=$1
    shift
    CMAKE_GENERATOR=Ninja cmake -S "$root" -B "$root/$folder" "$@" >/dev/null
}

# build FOLDER [OPTION]...
build() {
    configure "$@"
    cmake --build "$root/$1" --parallel "$(nproc)"
}
