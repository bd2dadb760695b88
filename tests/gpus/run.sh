#!/bin/bash
# --gpus, as a user would use it: see harness.sh.
# shellcheck source=../cli/harness.sh
source "$(dirname "$0")/../cli/harness.sh"

programs=$build/tests/gpus
program=$programs/shared_13
if [[ $backend == sim ]]; then
    LD_LIBRARY_PATH+=:$programs/sim
elif [[ $backend == gpu ]]; then
    unset CUDA_VISIBLE_DEVICES
    toolkit=$(dirname "$(realpath "${NVCC:-$(command -v nvcc)}")")/..
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit/lib64:$toolkit/lib
    ! ldd "$program" | grep -q "not found" || program=$programs/shared_12
fi

# all_cases PROGRAM COUNT [CASE...]
all_cases() {
    local name
    for name in identities nvml threads contexts streams reset random_allocations "${@:3}"; do
        expect 0 "$ferry" exec --gpus "$2" --gpu-memory 64M "$1" "$name"
    done
    for name in nvml peers pools mappings sharing; do
        expect 0 "$ferry" exec --gpus "$2" --gpu-memory 64M "$1" $name peers
        expect 0 "$ferry" exec --gpus "$2" --gpu-memory 64M --no-peer-access "$1" $name no-peers
    done
}

# lists WANTED OPTION...
lists() {
    expect 0 "$ferry" exec "${@:2}" "$program" list
    same "$(<out)" "$1${1:+ }end"
}

host_bad_options() {
    local command count
    for command in run exec; do
        for count in 0 65 -1 four 2.5 2x '' 99999999999999999999; do
            expect 2 "$ferry" $command --gpus "$count" true
            contains err "--gpus takes a number from 1 to 64, not '$count'"
        done
        expect 2 "$ferry" $command --gpus 2 --gpu-memory 8 true
        contains err "--gpu-memory takes a size"
        expect 2 "$ferry" $command --gpus
        contains err "--gpus needs a value"
        expect 125 "$ferry" $command --gpus 2 true
        contains err "--gpus needs a real GPU"
    done
    expect 2 "$ferry" exec --no-peer-access true
    contains err "need --gpus N"
}

host_not_loaded_unless_asked() {
    expect 0 "$ferry" exec cat /proc/self/maps
    lacks out ferry-gpus
}

sim_one_real_gpu() {
    all_cases "$programs/shared_13" 4 lookups
    all_cases "$programs/shared_12" 2 lookups
}

sim_several_real_gpus() {
    export SIM_GPUS=2
    all_cases "$program" 5 lookups
    all_cases "$program" 2
    lists "0:10922 1:16384 2:10922 3:16384 4:10922" --gpus 5
    lists "0:32768" --gpus 1
    lists "0:16384 1:16384" --gpus 2 --real-gpus 1
    # Device 0 lies on the second real GPU.
    CUDA_VISIBLE_DEVICES=3,0,1 expect 0 "$ferry" exec --gpus 4 "$program" threads
}

sim_random_allocations() {
    local seed
    for seed in {2..9}; do
        SIM_GPUS=$((1 + seed % 3)) expect 0 "$ferry" exec --gpus $((2 + seed % 4)) \
            --gpu-memory 64M "$program" random_allocations peers "$seed"
    done
}

sim_most_devices() {
    SIM_QUEUES=1 expect 0 "$ferry" exec --gpus 64 "$program" identities
    SIM_QUEUES=1 expect 0 "$ferry" exec --gpus 64 --no-peer-access "$program" sharing no-peers
}

sim_selection() {
    lists "0:8192 1:8192 2:8192 3:8192" --gpus 4
    lacks err ferry
    CUDA_VISIBLE_DEVICES=3,1 lists "3:8192 1:8192" --gpus 4
    contains err "CUDA_VISIBLE_DEVICES leaves 2 of the 4"
    CUDA_VISIBLE_DEVICES="2, 0" lists "2:8192 0:8192" --gpus 4
    CUDA_VISIBLE_DEVICES=GPU-0002,1,4,0 lists "2:8192 1:8192" --gpus 4
    TEST_LATE_SELECTION=2 lists "2:8192" --gpus 4
    local nothing
    for nothing in "" -1 4 1,1 GPU-00; do
        CUDA_VISIBLE_DEVICES=$nothing lists "" --gpus 4
    done
    # shellcheck disable=SC2016
    expect 0 "$ferry" run --gpus 3 sh -c 'CUDA_VISIBLE_DEVICES=$LOCAL_RANK "$0" list' "$program"
    same "$(sort out | xargs)" "0:10922 end 1:10922 end 2:10922 end"
    lists "0:16384 1:16384" --gpus 4 "$ferry" exec --gpus 2
}

sim_memory_option() {
    local size
    for size in 1.5G "1536 MiB" 1.5gb '"1536m"'; do
        lists "0:1536 1:1536" --gpus 2 --gpu-memory "$size"
    done
    expect 2 "$ferry" exec --gpus 4 --gpu-memory 9G true
    contains err "at most 8192M"
    expect 125 "$ferry" exec --gpus 2 --real-gpus 7 true
    contains err "among --real-gpus"
}

sim_static_runtime() {
    all_cases "$programs/wrapped" 3
    lacks err "statically linked"
    expect 0 "$programs/wrapped" list
    same "$(<out)" "0:32768 end"
    expect 0 "$ferry" exec --gpus 4 "$programs/static" list
    same "$(<out)" "0:32768 end"
    contains err "static holds a statically linked CUDA runtime, which sees 1 of the 4 devices"
    contains err "-cudart shared"
    CUDA_VISIBLE_DEVICES=2 expect 0 "$ferry" exec --gpus 4 "$programs/static" list
    lacks err "statically linked"
}

sim_wrong_stream_is_explained() {
    expect 0 "$ferry" exec --gpus 2 "$program" streams
    contains err "on a stream of device 1 while device 0 was current"
}

ferrys_paths() {
    FERRY_LOG=info expect 0 "$ferry" run --gpus "$1" "$build/examples/allreduce"
    contains err "path device-mailbox"
    FERRY_LOG=info expect 0 "$ferry" run --gpus "$1" --no-peer-access "$build/examples/allreduce"
    contains err "path host-mailbox"
    contains err "has no peer access"
}

one_thread() {
    expect 0 "$ferry" exec --gpus "$@" "$build/examples/nccl_one_thread"
    contains out "in managed memory: correct"
    expect 1 "$ferry" exec --gpus "$@" "$build/examples/nccl_one_thread" --forget-root
    contains err "(the root) did not"
}

sim_ferry() {
    ferrys_paths 3
    one_thread 4
}

gpu_ferry() {
    ferrys_paths 2
    ferrys_paths 4
    one_thread 4
    one_thread 2 --no-peer-access
}

gpu_under_mps() {
    need_command nvidia-cuda-mps-control
    expect 0 "$ferry" run --gpus 8 --mps "$build/examples/allreduce"
    expect 0 "$ferry" run --gpus 4 -n 1 --mps "$programs/kernels_shared"
}

gpu_calls() {
    all_cases "$program" 3 lookups
}

gpu_kernels() {
    [[ -x $programs/kernels_shared ]] || skip "this build has no nvcc"
    expect 0 "$ferry" exec --gpus 4 "$programs/kernels_shared"
    same "$(<out)" "4 devices"
    expect 0 "$ferry" exec --gpus 4 "$programs/kernels_wrapped"
    same "$(<out)" "4 devices"
    CUDA_VISIBLE_DEVICES=0 expect 0 "$programs/kernels_wrapped"
    expect 0 "$ferry" exec --gpus 4 --real-gpus 0 "$programs/kernels_static"
    same "$(<out)" "1 devices"
    contains err "sees 1 of the 4 devices"
}

run_cases
