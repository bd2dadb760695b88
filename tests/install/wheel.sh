#!/bin/bash
# Ferry as pip installs it, in a new environment and with the checkout gone.
source "$(dirname "$0")/../cli/harness.sh"
source "$here/origin.sh"

unset LD_LIBRARY_PATH PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

# Builds take longer than `expect` waits.
slowly() {
    nice "$@" >out 2>err || fail "$*"
}

new_environment() {
    expect 0 python3 -m venv "$1"
    PATH=$PWD/$1/bin:$PATH
    prefix=$PWD/$1
}

# It takes NCCL by name, as clients do.
write_client() {
    cat >client.py <<'PYTHON'
import ctypes, os, sys
if "activate" in sys.argv:
    import ferry
    ferry.activate()
    ferry.activate()
nccl, comm = ctypes.CDLL("libnccl.so.2"), ctypes.c_void_p()
class Id(ctypes.Structure):
    _fields_ = [("bytes", ctypes.c_char * 128)]
rank, size, own = int(os.environ["FERRY_RANK"]), int(os.environ["FERRY_SIZE"]), Id()
value = ctypes.c_int(rank + 1)
assert nccl.ncclGetUniqueId(ctypes.byref(own)) == 0
assert nccl.ncclCommInitRank(ctypes.byref(comm), size, own, rank) == 0
assert nccl.ncclAllReduce(ctypes.byref(value), ctypes.byref(value), 1, 2, 0, comm, None) == 0
assert nccl.ncclCommDestroy(comm) == 0
os.write(1, b"the sum is %d\n" % value.value)
PYTHON
}

python_gets_ferry() {
    write_client
    export NCCL_COMM_ID=localhost:29611
    FERRY_MACHINES=1 expect 0 ferry run -n 3 python client.py
    same "$(grep -c 'the sum is 6' out)" 3
    FERRY_MACHINES=1 expect 0 ferry run -n 2 --no-preload python client.py activate
    same "$(grep -c 'the sum is 3' out)" 2
    unset NCCL_COMM_ID
    expect 0 python -c 'import ferry, os; ferry.activate(); os.system("printenv LD_PRELOAD")'
    same "$(<out)" "$(ferry exec printenv LD_PRELOAD)"
    expect 0 ferry exec python -c 'import ferry; ferry.activate()'
}

too_late_is_said() {
    local name
    for name in libnccl.so.2 libmpi.so.40 libnvshmem_host.so.3 libcufftMp.so.12; do
        expect 0 "${CC:-cc}" -shared -x c /dev/null -o "$name"
        expect 1 python -c "import ctypes, ferry; ctypes.CDLL('./$name'); ferry.activate()"
        contains err "TooLateError: ferry.activate() comes too late: this process has loaded $PWD/$name"
    done
}

nothing_is_shadowed() {
    same "$(find "$prefix" \( -name 'libnccl*' -o -name 'libnvshmem*' -o -name 'libcufft*' -o \
        -name nccl.h -o -name '*ferry*.pth' \) ! -path "$prefix/lib/ferry/*")" ""
    expect 0 python -c 'import ferry; print(open("/proc/self/maps").read())'
    lacks out libferry
}

programs_build() {
    cp "$repository"/examples/{allreduce.c,example.h} .
    eval "expect 0 ${CC:-cc} allreduce.c -o allreduce -ldl $(ferry config --cflags --libs | tr '\n' ' ')"
    expect 0 ferry run -n 2 ./allreduce
    contains out "on 2 ranks: correct"
    CUDA_VISIBLE_DEVICES=0 LD_LIBRARY_PATH=$build/tests/sim expect 0 ferry run -n 2 ./allreduce
    [[ ${HAS_KERNELS:-} != TRUE ]] || grep -qa 'CUDA [0-9.]* for sm' "$prefix/lib/libferry.so.0"
    contains out "in GPU memory on 2 ranks: correct"
}

works() {
    same "$(command -v ferry)" "$prefix/bin/ferry"
    same "$(ferry config --home)" "$prefix/lib/ferry"
    python_gets_ferry
    too_late_is_said
    nothing_is_shadowed
    programs_build
    expect 0 pip uninstall --yes ferry-comm
    same "$(find "$prefix" -ipath '*ferry*' -type f -newer "$prefix/pyvenv.cfg")" ""
}

# The optimiser and the other architectures would only take time here.
quickly=(-Ccmake.build-type=Debug -Ccmake.define.{CMAKE_C_FLAGS_DEBUG=-O0,FERRY_ONLY_GPU=none})
quickly=("${quickly[@]/#-C/--config-settings=}")

host_source() {
    if nvcc --help 2>&1 | grep -e --Ofast-compile >/dev/null; then
        export NVCC_APPEND_FLAGS=--Ofast-compile=max
    fi
    publish
    new_environment 'an environment'
    slowly pip install "${quickly[@]}" ./origin
    rm -rf origin
    works
}

host_git_url() {
    publish
    new_environment environment
    slowly pip install "${quickly[@]}" "git+file://$PWD/origin"
    rm -rf origin
    works
}

# runs_on_old_glibc PREFIX. That loader finds none of this machine's libraries, such as its UCX.
runs_on_old_glibc() {
    local toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/ferry/release-toolchain library
    local system=("$toolchain"/*/sysroot/lib64)
    local old=("${system[0]}"/ld-linux*.so.? --inhibit-cache --library-path "${system[0]}:$PWD/zlib")
    # manylinux counts on it, and PMIx needs it.
    mkdir -p zlib
    cp "$toolchain/lib/libz.so.1" zlib
    for library in "$1"/lib/libferry.so.0 "$1"/lib/ferry/{lib/*.so.[0-9],bundled/lib{ucp,pmix}.so.?}; do
        expect 0 env LD_TRACE_LOADED_OBJECTS=1 LD_WARN=1 LD_BIND_NOW=1 "${old[@]}" "$library"
        same "$(cat out err | grep -E 'not found|undefined')" ""
    done
    expect 0 "$toolchain"/bin/*-linux-gnu-gcc "$repository/examples/allreduce.c" -o old_allreduce \
        "-I$1/include" "-L$1/lib" "-Wl,-rpath,$1/lib" -lferry -ldl
    FERRY_MACHINES=2 LD_DEBUG=files expect 0 "${old[@]}" "$1/bin/ferry" run -n 4 --no-preload \
        "${old[@]}" ./old_allreduce
    contains out "on 4 ranks: correct"
    contains err "ferry/bundled/libucp.so.0"
    expect 0 mpiexec.openmpi --allow-run-as-root --oversubscribe -n 2 env FERRY_MACHINES=2 \
        OMPI_COMM_WORLD_LOCAL_SIZE=1 LD_DEBUG=files "${old[@]}" ./old_allreduce
    contains out "on 2 ranks: correct"
    contains err "ferry/bundled/libpmix.so.2"
    # A wait with a deadline is where that glibc lacks functions.
    FERRY_RANK=0 FERRY_SIZE=2 FERRY_JOB=$PWD FERRY_INIT_TIMEOUT=300ms expect 1 "${old[@]}" ./old_allreduce
    contains err "did not join"
}

# TEST_PACKAGES names a folder in which `make package` has left them already.
host_release() {
    local packed=${TEST_PACKAGES:-$PWD/packed}
    if [[ ! -v TEST_PACKAGES ]]; then
        command -v micromamba mamba conda >/dev/null || skip "there is no client for conda-forge"
        publish
        slowly origin/scripts/release.sh "$packed"
        rm -rf origin "$packed/release"
    fi
    tar xf "$packed"/ferry-*.tar.gz
    runs_on_old_glibc "$PWD"/ferry-*-linux-*

    new_environment environment
    expect 0 pip install --no-index "$packed"/ferry_comm-*-py3-none-manylinux_2_28_*.whl
    expect 0 ls "$prefix"/lib/ferry/{lib/libferry-mpi-{openmpi,mpich,abi}.so,bundled/libpmix.so.2}
    expect 0 grep -a -c 'for sm 60 70 80 90 100 120' "$prefix/lib/libferry.so.0"
    find "$prefix"/{lib/ferry,lib/libferry*,bin/ferry} -type f -exec readelf -d {} + 2>/dev/null |
        grep PATH >paths
    lacks paths '[/'
    lacks paths :/
    runs_on_old_glibc "$prefix"
    works
}

run_cases
