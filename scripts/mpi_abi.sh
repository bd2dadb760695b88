#!/bin/bash
# Usage: mpi_abi.sh
# Installs an MPI with MPI 5's standard ABI where cmake/mpi.cmake looks, unless one is on the PATH.
# The distributions have none yet.
set -euo pipefail

folder=${XDG_CACHE_HOME:-$HOME/.cache}/ferry/mpi-abi
package=mpich==5.0.2
if command -v mpicc_abi >/dev/null || grep -qsxF "$package" "$folder/complete"; then
    exit
fi
"$(dirname "$0")/packages.sh" venv
echo "Installing from PyPI in $folder: $package"
python3 -m venv --clear "$folder"
"$folder/bin/pip" install --quiet --disable-pip-version-check "$package"
echo "$package" >"$folder/complete"
