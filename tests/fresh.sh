#!/usr/bin/env bash
# fresh.sh STEP...: does what the manual tells a new user to, each step in a minimal Debian root of
# its own that has only make, with the last commit and no ../shared.
#   demo    make demo; the README's Fashion-MNIST commands; pip install from a git URL
#   test    make test, which CTEST_FLAGS and PYTEST_ADDOPTS narrow
#   wheel   the wheel in dist/, on Debian 11: glibc 2.31 and Python 3.9
# The mirror, proxies, certificates and pip's settings are this system's. Downloads and compiled
# objects are kept in ~/.cache/lacenet/fresh, and so is the root of a step that fails.
set -euo pipefail
((EUID == 0)) || exec sudo --preserve-env "$0" "$@"
cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/lacenet/fresh
mkdir -p "$cache"/{apt/partial,pip,ccache}

# make_root SUITE
make_root() {
    local image=$cache/$1.tar mirror file
    rm -rf --one-file-system "$root"
    mkdir "$root"
    if [[ -f $image ]]; then
        tar -xf "$image" -C "$root"
    else
        # shellcheck disable=SC2016
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
        echo "Making a minimal Debian $1"
        unshare --mount /usr/sbin/debootstrap --variant=minbase --include=make --cache-dir="$cache/apt" \
            "$1" "$root" ${mirror:+"$mirror"} >/dev/null
        rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/*_*
        tar -cf "$image.part" -C "$root" . && mv "$image.part" "$image"
    fi
    for file in /etc/{hosts,resolv.conf,pip.conf} /usr/local/share/ca-certificates; do
        [[ ! -e $file ]] || cp -rL --parents "$file" "$root"
    done
    mkdir -p "$root"/root/.{cache/{pip,ccache},config}
    [[ ! -d ~/.config/pip ]] || cp -rL ~/.config/pip "$root/root/.config"
    apt-config dump | sed -nE '/^Acquire::(https?::|Check-)/p' >"$root/etc/apt/apt.conf.d/host"
    git clone --quiet --no-hardlinks . "$root/lacenet"
}

# Runs the commands of standard input in the root's checkout. The mounts end with them.
in_root() {
    local settings
    cat >"$root/commands"
    mapfile -t settings < <(env | grep -iE '^((PIP|OMP)_\w+|\w+_proxy|JOBS|CTEST_FLAGS|PYTEST_ADDOPTS)=')
    # shellcheck disable=SC2016
    root=$root cache=$cache unshare --mount bash -ec '
        for folder in dev proc sys; do mount --rbind /$folder "$root/$folder"; done
        mount --bind "$cache/apt" "$root/var/cache/apt/archives"
        for tool in pip ccache; do mount --bind "$cache/$tool" "$root/root/.cache/$tool"; done
        exec chroot "$root" "$@"' - \
        env -i --chdir /lacenet HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin "${settings[@]}" \
        DEBIAN_FRONTEND=noninteractive bash -euxo pipefail /commands </dev/null
}

step_demo() {
    make_root bookworm
    in_root <<'COMMANDS'
make demo

sudo() { "$@" -qq --no-install-recommends >/dev/null; }
eval "$(sed -n '/install dataset-fashion-mnist/,/^```/p' README.md | sed '$d; s/train fashion-mnist/& --epochs 1/')"
test "$(wc -l <predictions.csv)" = 10001

eval "$(grep -x 'sudo apt-get install.* python3-venv.*' docs/install.md)"
python3 -m venv /env
PATH=/env/bin:$PATH
pip install --quiet git+file:///lacenet
cp tests/use-package.sh /
cd / && rm -r /lacenet
/use-package.sh
COMMANDS
}

step_test() {
    make_root bookworm
    in_root <<<'make test'
}

step_wheel() {
    make_root bullseye
    cp dist/lacenet-*.whl "$root"
    python3 -m zipfile --extract dist/lacenet-*.whl "$root/unpacked"
    in_root <<'COMMANDS'
ldd --version | sed -n 1p
# The program must not count on the libraries that come with Debian's Python.
chmod +x /unpacked/lacenet/_native/lacenet
/unpacked/lacenet/_native/lacenet demo
/unpacked/lacenet/_native/lacenet info tests/data/format3.laz

apt-get -qq update
apt-get -qq install --no-install-recommends python3-venv ca-certificates >/dev/null
python3 -m venv /env
PATH=/env/bin:$PATH
pip install --quiet /lacenet-*.whl
cp tests/use-package.sh /
cd / && rm -r /lacenet
/use-package.sh
COMMANDS
}

for step in "$@"; do
    if [[ $(type -t "step_$step") != function ]]; then
        echo "usage: $0 [demo] [test] [wheel]" >&2
        exit 2
    fi
    root=$cache/root-$step
    SECONDS=0
    "step_$step"
    rm -rf --one-file-system "$root"
    echo "fresh: $step passed in $SECONDS s"
done
