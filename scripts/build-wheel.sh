#!/usr/bin/env bash
# Builds the wheel to publish, in dist/. Arguments, as -DNAME=VALUE, go to CMake.
# The compilers and libraries are conda-forge's, whatever this system has. An interrupted run resumes.
set -euo pipefail
cd "$(dirname "$0")/.."
platform=manylinux_2_28_x86_64
most_bytes=60000000
code='sm_80;sm_89;sm_90a;sm_100;sm_120;compute_80'
tools=${XDG_CACHE_HOME:-$HOME/.cache}/lacenet/wheel-tools
work=$PWD/build-wheel

mapfile -t libraries < <(awk '/^[a-z]/ {print $3}' cmake/libraries.txt)
# CUDA 13 would need driver 580, which the users of PyTorch's CUDA 12 builds may lack.
packages=(cuda-nvcc=12.9 sysroot_linux-64=2.28 gcc_linux-64=12 gxx_linux-64=12 cmake ninja ccache
    pkg-config python=3.12 pip wheel scikit-build-core auditwheel patchelf laszip=3
    "${libraries[@]}")
if [[ $(cat "$tools/packages" 2>/dev/null) != "${packages[*]}" ]]; then
    if ! command -v micromamba >/dev/null; then
        echo "Please install micromamba, which fetches the wheel's compilers and libraries." >&2
        exit 1
    fi
    echo "Installing into $tools: ${packages[*]}"
    rm -rf "$tools"
    micromamba create --quiet --yes --prefix "$tools" --override-channels -c conda-forge "${packages[@]}"
    echo "${packages[*]}" >"$tools/packages"
fi
# auditwheel takes expat for part of every system, but slim containers lack it: link its archive.
rm -f "$tools/lib/libexpat.so"

# The environment is not activated, since that would choose the compiler's flags.
unset CFLAGS CUDAFLAGS CMAKE_ARGS CPATH LIBRARY_PATH LD_LIBRARY_PATH PKG_CONFIG_PATH PYTHONPATH
export PATH=$tools/bin:$PATH PKG_CONFIG_LIBDIR=$tools/lib/pkgconfig
export CC=$tools/bin/x86_64-conda-linux-gnu-gcc CUDAHOSTCXX=$tools/bin/x86_64-conda-linux-gnu-g++
export CUDACXX=$tools/bin/nvcc CMAKE_C_COMPILER_LAUNCHER=ccache CMAKE_CUDA_COMPILER_LAUNCHER=ccache
export CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)}
# The C++ runtime of the oldest systems is older than the compiler's.
export LDFLAGS="-static-libstdc++ -static-libgcc -Wl,--as-needed,-rpath,$tools/lib,-rpath-link,$tools/lib"

rm -rf "$work"/{plain,unpacked,repaired,cmake/CMakeCache.txt}
declare -A defines=([LACE_CUDA]=ON [LACE_CUDA_CODE]=$code)
for flag in "${@#-D}"; do defines[${flag%%=*}]=${flag#*=}; done
settings=(-Cbuild-dir="$work/cmake")
for name in "${!defines[@]}"; do settings+=(-Ccmake.define."$name=${defines[$name]}"); done
python -m pip wheel --verbose --no-deps --no-build-isolation --wheel-dir "$work/plain" "${settings[@]}" .

wheel unpack --dest "$work/unpacked" "$work"/plain/*.whl
# auditwheel sees only what is linked, and LASzip is loaded on demand.
cp -L "$tools/lib/liblaszip.so.8" "$work"/unpacked/*/lacenet/_native
# The licences ask that their notices go with the binaries.
notices=$(echo "$work"/unpacked/*/*.dist-info/licenses)
cp -r "$tools/share/licenses/gcc-libs" "$notices/gcc"
shared=$(ldd "$work/cmake/liblacenet.so" | grep -oP "=> $tools/\K\S+" | grep -v libgomp)
for file in $shared liblaszip.so.8 libcudart_static.a libexpat.a; do
    record=$(grep -l "/${file##*/}\"" "$tools"/conda-meta/*.json | sed -n 1p)
    package=$(grep -oP '"extracted_package_dir": "\K[^"]+' "$record")
    cp -rT "$package/info/licenses" "$notices/${package##*/}"
done
wheel pack --dest-dir "$work/plain" "$work"/unpacked/*

auditwheel repair --plat $platform --only-plat --wheel-dir "$work/repaired" "$work"/plain/*.whl
auditwheel show "$work"/repaired/*.whl

bytes=$(stat --format %s "$work"/repaired/*.whl)
if ((bytes >= most_bytes)); then
    echo "The wheel in $work/repaired has $bytes bytes, and may have $most_bytes." >&2
    exit 1
fi
mkdir -p dist
rm -f dist/lacenet-*.whl
mv "$work"/repaired/*.whl dist
echo "$(ls dist/lacenet-*.whl): $bytes bytes"
