#!/usr/bin/env bash
# Installs whatever is missing of the named sets (build, test, lint), and says what it installs.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
need_program() { command -v "$1" >/dev/null || missing+=("$2"); }
need_library() { pkg-config --exists "$1" 2>/dev/null || missing+=("$2"); }
python_packages=()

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
        ;;
    test)
        need_library cmocka libcmocka-dev
        python3 -c 'import ensurepip' 2>/dev/null || missing+=(python3-venv)
        python_packages+=(numpy pytest pillow)
        ;;
    lint)
        # Other versions format and warn differently.
        need_program clang-format-14 clang-format-14
        need_program clang-tidy-14 clang-tidy-14
        python_packages+=(ruff mypy)
        ;;
    *)
        echo "usage: $0 [build] [test] [lint]" >&2
        exit 2
        ;;
    esac
done

if ((${#missing[@]})); then
    if ! command -v apt-get >/dev/null; then
        echo "Please install your system's equivalents of these Debian packages: ${missing[*]}" >&2
        exit 1
    fi
    echo "Installing missing packages: ${missing[*]}"
    as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

absent=()
for package in "${python_packages[@]}"; do
    compgen -G ".venv/lib/python*/site-packages/$package-*.dist-info" >/dev/null || absent+=("$package")
done
if ((${#absent[@]})); then
    echo "Installing into .venv: ${absent[*]}"
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install --quiet --disable-pip-version-check "${absent[@]}"
fi
