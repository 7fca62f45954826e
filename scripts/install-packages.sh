#!/usr/bin/env bash
# Installs whatever is missing of the named sets, and says what it installs: Debian's packages on
# the system, and Python's in .venv.
set -euo pipefail
cd "$(dirname "$0")/.."

debian=()
python=()
laszip=false
need_program() { command -v "$1" >/dev/null || debian+=("$2"); }
need_library() { pkg-config --exists "$1" 2>/dev/null || debian+=("$2"); }
need_file() { compgen -G "$1" >/dev/null || debian+=("$2"); }
need_openmp_for_clang() { need_file '/usr/lib/llvm-14/lib/clang/*/include/omp.h' libomp-14-dev; }

# Each argument is a name, or name==version.
need_python() {
    local package name
    for package in "$@"; do
        name=${package//-/_}
        [[ $name == *==* ]] || name+='==*'
        compgen -G ".venv/lib/python*/site-packages/${name/==/-}.dist-info" >/dev/null ||
            python+=("$package")
    done
    [[ -x .venv/bin/pip ]] || python3 -c 'import ensurepip' 2>/dev/null ||
        debian+=(python3-venv ca-certificates)
}

for set in "$@"; do
    case $set in
    build)
        # A compiler may be there without the C library's headers, and nvcc needs one for C++.
        cc -E -include stdio.h - </dev/null &>/dev/null || debian+=(build-essential)
        if command -v nvcc >/dev/null; then need_program g++ g++; fi
        need_program cmake cmake
        need_program pkg-config pkg-config
        while read -r name package _; do
            need_library "$name" "$package"
        done < <(grep '^[a-z]' cmake/libraries.txt)
        ;;
    test)
        need_program g++ g++
        need_program git git
        need_program ninja ninja-build
        need_program ccache ccache
        need_program mpirun openmpi-bin
        need_library ompi-c libopenmpi-dev
        need_library cmocka libcmocka-dev
        need_file /usr/share/i18n/locales/de_DE locales
        need_python numpy pytest pytest-xdist pillow laspy lazrs
        [[ -e .venv/laszip/lib/liblaszip.so || -e /usr/include/laszip/laszip_api.h ]] || laszip=true
        ;;
    torch)
        need_python torch spconv==2.3.8
        ;;
    lint)
        # Other versions format and warn differently.
        need_program clang-format-14 clang-format-14
        need_program clang-tidy-14 clang-tidy-14
        need_program shellcheck shellcheck
        need_program git git
        need_openmp_for_clang
        need_library cmocka libcmocka-dev
        need_python ruff==0.17.8 mypy==2.5.0 matplotlib
        ;;
    repair)
        need_python auditwheel patchelf
        ;;
    fresh)
        need_program git git
        need_file /usr/sbin/debootstrap debootstrap
        need_file /usr/share/keyrings/debian-archive-keyring.gpg debian-archive-keyring
        ;;
    fuzz)
        need_program clang-14 clang-14
        need_file '/usr/lib/llvm-14/lib/clang/*/lib/linux/libclang_rt.fuzzer*' libclang-rt-14-dev
        need_openmp_for_clang
        ;;
    neon)
        need_program aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu
        need_file /usr/aarch64-linux-gnu/include/stdio.h libc6-dev-arm64-cross
        need_program qemu-aarch64 qemu-user
        ;;
    *)
        echo "usage: $0 [build] [test] [torch] [lint] [repair] [fresh] [fuzz] [neon]" >&2
        exit 2
        ;;
    esac
done

# Debian 12 has no LASzip, though the releases before and after it do.
if $laszip && apt-cache show liblaszip-dev &>/dev/null; then
    debian+=(liblaszip-dev)
    laszip=false
fi

if ((${#debian[@]})); then
    mapfile -t debian < <(printf '%s\n' "${debian[@]}" | sort -u)
    if ! command -v apt-get >/dev/null; then
        echo "Please install your system's equivalents of these Debian packages: ${debian[*]}" >&2
        exit 1
    elif ((EUID != 0)) && ! command -v sudo >/dev/null; then
        echo "Please run this as root, and then try again: apt-get install ${debian[*]}" >&2
        exit 1
    fi
    echo "Installing missing packages: ${debian[*]}"
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    # One broken source of another program's must not stop the rest.
    "${apt[@]}" update || true
    "${apt[@]}" install -y --no-install-recommends "${debian[@]}" >/dev/null
fi

if ((${#python[@]})); then
    echo "Installing into .venv: ${python[*]}"
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    # The lock is for targets that run side by side. Most of PyTorch is never imported, so compiling
    # it all ahead would waste a minute.
    flock .venv/pyvenv.cfg .venv/bin/python -m pip install --quiet --disable-pip-version-check \
        --no-compile "${python[@]}"
fi

if $laszip && command -v micromamba >/dev/null; then
    echo "Installing into .venv: LASzip"
    rm -rf .venv/laszip
    micromamba create --quiet --yes --prefix "$PWD/.venv/laszip" --override-channels -c conda-forge \
        'laszip>=3.4,<4' >/dev/null
elif $laszip; then
    echo "The tests of LAZ need LASzip. apt has none here; with micromamba it would be installed." >&2
fi
