#!/bin/sh
# Installs what tilec needs and this machine lacks.
#
#   tests/setup.sh [build] [test] [lint]     what the tools are wanted for; all three by default
#
# Packages come from apt where it has them. The rest come from conda-forge and PyPI, and go into .deps/, where CMake and
# the other scripts look first. TILEC_SETUP=conda takes LLVM and the CUDA tools from conda-forge in any case.
set -eu
. "$(dirname "$0")/common.sh"

die() {
    echo "setup: $*" >&2
    exit 1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else has sudo && sudo "$@"; fi
}

# Fails when there is no apt, no right to use it, or no such package.
apt_install() {
    has apt-get || return 1
    if [ -z "${apt_updated-}" ]; then
        as_root apt-get update -qq || true # one broken source need not stop the others
        apt_updated=1
    fi
    apt-get install --simulate "$@" >/dev/null 2>&1 || return 1
    echo "setup: installing $* with apt"
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

apt_require() {
    apt_install "$@" || die "could not install $* with apt; install them, and run this again"
}

pip_install() {
    has python3 || apt_require python3
    if [ ! -x "$deps/venv/bin/pip" ]; then
        python3 -c 'import ensurepip' 2>/dev/null || apt_require python3-venv ca-certificates
        python3 -m venv --system-site-packages "$deps/venv"
    fi
    echo "setup: pip install $*, under $deps"
    "$deps/venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    hash -r
}

# conda_install FOLDER PACKAGE...: with a conda client if there is one, and otherwise with conda's Python library.
conda_install() {
    prefix=$deps/$1
    shift
    echo "setup: installing $* from conda-forge into $prefix"
    rm -rf "$prefix"
    for client in micromamba mamba conda; do
        if has $client; then
            $client create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
            return
        fi
    done
    python3 -c 'import rattler' 2>/dev/null || pip_install py-rattler
    python3 - "$prefix" "$@" <<'PYTHON'
import asyncio, sys, rattler

async def create(prefix, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(create(*sys.argv[1:]))
PYTHON
}

has_header() {
    echo "#include <$1>" | cc -E - >/dev/null 2>&1
}

has_python_headers() {
    [ -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))' 2>/dev/null)/Python.h" ]
}

# has_llvm LLVM_CONFIG...: whether one of them is LLVM 22 with its static libraries.
has_llvm() {
    for config in "$@"; do
        case $("$config" --version 2>/dev/null) in
        22.*) "$config" --link-static --libs nvptx >/dev/null 2>&1 && return ;;
        esac
    done
    return 1
}

has_cuda_file() {
    [ -e "$deps/cuda/$1" ] && return
    [ -z "$only_conda" ] || return 1
    for toolkit in "${CUDA_HOME-}" "${CUDA_PATH-}" /usr/local/cuda; do
        [ -n "$toolkit" ] && [ -e "$toolkit/$1" ] && return
    done
    return 1
}

install_llvm() {
    has_llvm "$deps/llvm/bin/llvm-config" && return
    if [ -z "$only_conda" ] && { has_llvm llvm-config-22 llvm-config || apt_install llvm-22-dev; }; then
        { has_header zlib.h && has_header zstd.h; } || apt_require zlib1g-dev libzstd-dev
    else
        conda_install llvm llvmdev=22 "libstdcxx-devel_$platform" zlib zstd-static
    fi
}

# The distributions' toolkits are gigabytes, and often too old for Hopper.
install_cuda() {
    has_cuda_file nvvm/libdevice/libdevice.10.bc && has_cuda_file bin/ptxas && return
    conda_install cuda 'cuda-version>=12.8' cuda-nvcc-tools cuda-nvvm-tools "cuda-cudart-dev_$platform"
    ln -sfn "$(cd "$deps/cuda" && echo targets/*/include)" "$deps/cuda/include"
}

# The distributions' DLPack is too old. Only its header is used.
install_dlpack() {
    [ -e "$deps/dlpack/tvm_ffi/include/dlpack/dlpack.h" ] ||
        pip_install --no-deps --target "$deps/dlpack" 'apache-tvm-ffi>=0.1.9'
}

for_build() {
    set --
    { has cc && has c++ && has make; } || set -- "$@" build-essential
    has cmake || set -- "$@" cmake
    has ninja || set -- "$@" ninja-build
    has re2c || set -- "$@" re2c
    has_python_headers || set -- "$@" python3 python3-dev
    has_header jansson.h || set -- "$@" libjansson-dev
    has_header utf8proc.h || set -- "$@" libutf8proc-dev
    has_header cmocka.h || set -- "$@" libcmocka-dev
    [ $# = 0 ] || apt_require "$@"
    case $(cmake --version) in "cmake version 3."?.* | "cmake version 3.1"?.*) pip_install cmake ;; esac
    install_llvm
    install_cuda
    install_dlpack
}

for_test() {
    python3 -c 'import numpy, pytest; pytest.version_tuple' 2>/dev/null || pip_install numpy 'pytest>=7'
    python3 -c 'import cuda.tile.tune' 2>/dev/null || pip_install 'cuda-tile>=1.6' ||
        echo "setup: cuda-tile could not be installed, so the tests of tilec.cutile will be skipped" >&2
}

for_lint() {
    for tool in clang-format clang-tidy; do
        [ -x "$deps/venv/bin/$tool" ] || has $tool-22 || apt_install $tool-22 || pip_install "$tool==22.*"
    done
    has ruff || pip_install ruff
    has mypy || pip_install mypy numpy
}

only_conda=$([ "${TILEC_SETUP-}" != conda ] || echo 1)
platform=linux-$(uname -m | sed 's/x86_64/64/')
[ $# != 0 ] || set -- build test lint
for purpose in "$@"; do
    case $purpose in
    build | test | lint) "for_$purpose" ;;
    *) die "'$purpose' is none of build, test and lint" ;;
    esac
done
