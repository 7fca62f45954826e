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
    [[ -x .venv/bin/pip ]] || python3 -c 'import ensurepip' 2>/dev/null || debian+=(python3-venv)
}

for set in "$@"; do
    case $set in
    build)
        need_program cc build-essential
        need_program cmake cmake
        need_program pkg-config pkg-config
        need_library jansson libjansson-dev
        need_library zlib zlib1g-dev
        need_library liblzma liblzma-dev
        need_library expat libexpat1-dev
        need_library libpng libpng-dev
        need_library libjpeg libjpeg-dev
        need_library libexif libexif-dev
        need_library minizip libminizip-dev
        need_library liblzf liblzf-dev
        ;;
    test)
        need_program g++ g++
        need_program ninja ninja-build
        need_program ccache ccache
        need_program mpirun openmpi-bin
        need_library cmocka libcmocka-dev
        need_file /usr/share/i18n/locales/de_DE locales
        need_python numpy pytest pillow
        # Not every Debian release has it. Without micromamba, the tests of LAZ may skip.
        if [[ ! -d .venv/laszip ]] && command -v micromamba >/dev/null; then laszip=true; fi
        ;;
    torch)
        need_python torch spconv==2.3.8
        ;;
    lint)
        # Other versions format and warn differently.
        need_program clang-format-14 clang-format-14
        need_program clang-tidy-14 clang-tidy-14
        need_program shellcheck shellcheck
        need_openmp_for_clang
        need_library cmocka libcmocka-dev
        need_python ruff==0.17.8 mypy==2.5.0 matplotlib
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
        echo "usage: $0 [build] [test] [torch] [lint] [fuzz] [neon]" >&2
        exit 2
        ;;
    esac
done

if ((${#debian[@]})); then
    if ! command -v apt-get >/dev/null; then
        echo "Please install your system's equivalents of these Debian packages: ${debian[*]}" >&2
        exit 1
    fi
    echo "Installing missing packages: ${debian[*]}"
    apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${debian[@]}" >/dev/null
fi

if ((${#python[@]})); then
    echo "Installing into .venv: ${python[*]}"
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    # The lock is for targets that run side by side. Most of PyTorch is never imported, so compiling
    # it all ahead would waste a minute.
    flock .venv/pyvenv.cfg .venv/bin/pip install --quiet --disable-pip-version-check --no-compile \
        "${python[@]}"
fi

if $laszip; then
    echo "Installing into .venv: LASzip"
    micromamba create --quiet --yes --prefix "$PWD/.venv/laszip" -c conda-forge laszip >/dev/null ||
        echo "LASzip could not be installed, so the tests of LAZ may skip" >&2
fi
