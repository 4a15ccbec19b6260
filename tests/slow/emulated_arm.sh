#!/usr/bin/env bash
# Python for 64-bit ARM under emulation, with this checkout on its path. The first call installs it in .arm_cache/.
# It needs micromamba, and Debian's qemu-user, libc6-arm64-cross and libstdc++6-arm64-cross.
set -euo pipefail
self=$(realpath "$0")
root=${self%/tests/slow/*}
home=$root/.arm_cache
version=3.14

if [ ! -e "$home/installed" ]; then
    micromamba create --quiet --yes --no-pyc --prefix "$home/python" --channel conda-forge \
        --platform linux-aarch64 "python=$version"
    "${PYTHON:-python3}" -m pip install --quiet --target "$home/packages" --python-version $version \
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64 \
        --only-binary :all: "$root" pytest
    touch "$home/installed"
fi

# With -0, sys.executable is this script, so the processes that tests start are emulated too.
export PYTHONPATH=$root/src:$home/packages:${PYTHONPATH:-} PYTHONHOME=$home/python
exec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$self" "$home/python/bin/python$version" "$@"
