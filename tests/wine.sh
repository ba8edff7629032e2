#!/bin/bash
# Run tests with Windows' own Python and wheels, on Linux. Needs wine, micromamba and pip.
#   tests/wine.sh [pytest's options]
# The first run fills $WINE_HOME, by default .wine. Delete that after a change of dependencies.
set -euo pipefail
cd "$(dirname "$0")/.."
home=$(realpath -m "${WINE_HOME:-.wine}")
version=$(cat .python-version)

if [ ! -e "$home/ready" ]; then
    # conda-forge's Python brings Microsoft's C++ runtime.
    CONDA_OVERRIDE_WIN=10 micromamba create --yes --quiet --platform win-64 --prefix "$home/python" \
        --channel conda-forge "python=$version"
    # pip takes the conditions on dependencies for this system, so those of Windows are named here.
    python -m pip install --quiet --no-compile --upgrade --only-binary :all: --platform win_amd64 \
        --python-version "$version" --target "$home/python/Lib/site-packages" . pytest hypothesis colorama tzdata
    # Wine 8 lacks a function that this module calls, and Python does without it.
    rm -f "$home/python/DLLs/_wmi.pyd"
    touch "$home/ready"
fi

export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEPATH="Z:$home/python/Library/bin" PYTHONPATH="Z:$PWD;Z:$PWD/cli"
export WINEDLLOVERRIDES="ucrtbase,msvcp140,msvcp140_1,vcruntime140,vcruntime140_1=n,b"
[ -e "$WINEPREFIX" ] || wine winecfg -v win10
# Wine takes this folder for a network share.
mkdir -p "$WINEPREFIX/dosdevices/unc/server/share"
export GEOPPD_TEST_SHARE='\\server\share'
# Without a console, Windows' Python needs pipes for its standard streams.
true | wine "$home/python/python.exe" -m pytest "$@" 2>&1 | cat
