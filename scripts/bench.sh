#!/bin/bash
# Usage: bench.sh BUILD [ARGUMENT of compare.py...]
# Runs the whole benchmark, with the peers that this machine has.
set -euo pipefail

build=$(realpath "$1")
shift
programs=$build/bench
printf -v quoted %q "$programs"
peers=()

launcher_of() {
    sed -n "s/^$1=//p" "$programs/launchers.txt"
}

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
if launcher=$(launcher_of openmpi) && [[ -n $launcher ]]; then
    start="$launcher --bind-to none --oversubscribe -n {ranks}"
    job="$start $quoted/mpi-bench-openmpi"
    peers+=(--mpi "Open MPI=$job" --staged-mpi "Staged by hand=$job" --layer-mpi "Open MPI=$job")
    [[ ! -x $programs/fftw-bench ]] || peers+=(--fftw "FFTW=$start $quoted/fftw-bench")
    if [[ $(ompi_info --parsable --all 2>/dev/null) == *mpi_built_with_cuda_support:value:true* ]]; then
        peers+=(--cuda-mpi "CUDA-aware Open MPI=$job")
    fi
fi
if launcher=$(launcher_of mpich) && [[ -n $launcher ]]; then
    peers+=(--mpi "MPICH=$launcher -n {ranks} $quoted/mpi-bench-mpich")
fi

wheel=$(python3 -c 'import nvidia.nccl as n; print(*n.__path__)' 2>/dev/null || true)
if [[ -f $wheel/lib/libnccl.so.2 ]]; then
    peers+=(--nccl "$wheel/lib/libnccl.so.2")
elif [[ $(/sbin/ldconfig -p) == *libnccl.so.2* ]]; then
    peers+=(--nccl libnccl.so.2)
fi

exec python3 -B "$(dirname "$0")/../bench/compare.py" --ferry "$build/cli/ferry" \
    --out "$build/compare" "${peers[@]}" "$@"
