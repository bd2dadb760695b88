#!/bin/bash
# Usage: run.sh FAMILY LAUNCHER BUILD host|sim|gpu [PATTERN]
#
# LAUNCHER is any command that takes "-n RANKS PROGRAM" and passes the environment on. One that
# adds to LD_LIBRARY_PATH can run the programs under another MPI of their family.
#
#     TEST_MPI_SEED        added to the seeds of the random programs
#     TEST_MPI_STEPS       their length
family=$1
read -ra launcher <<<"$2"
shift 2
source "$(dirname "$0")/../cli/harness.sh"

programs=$build/tests/mpi/$family
example=$build/examples/mpi_send_$family
memory=GPU
[[ $backend != host ]] || memory=host

# The MPIs leak.
export ASAN_OPTIONS=${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0
# The launcher ends the ranks of a job that hangs, which the harness's SIGKILL would not.
export MPIEXEC_TIMEOUT=${MPIEXEC_TIMEOUT:-80}
# The MPIs keep their default settings, but for these, which let many ranks share a small machine.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
export OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1

# plain RANKS PROGRAM...
plain() {
    expect 0 "${launcher[@]}" -n "$@"
}

layered() {
    expect 0 "${launcher[@]}" -n "$1" "$ferry" exec "${@:2}"
}

# reference RANKS SEED STEPS [KIND]: runs a random program on host memory, without the layer.
reference() {
    ranks=$1
    program=("${4:-all}" $(($2 + ${TEST_MPI_SEED:-0})) "${TEST_MPI_STEPS:-$3}")
    plain "$ranks" "$programs/random" host expected "${program[@]}"
}

# agrees MEMORY [NAME=VALUE...]: the same program sees the same with the layer.
agrees() {
    local command=(env "${@:2}" "$ferry" exec "$programs/random" "$1" found "${program[@]}")
    local rank line
    echo "on $ranks ranks: ${command[*]}"
    rm -f found.*
    if ! (plain "$ranks" "${command[@]}"); then
        for ((rank = 0; rank < ranks; rank++)); do
            echo "Rank $rank stopped in:"
            tac "found.$rank" | sed '/^step/q' | tac
        done
        exit 1
    fi
    for ((rank = 0; rank < ranks; rank++)); do
        line=$(diff <(sed 's/ #.*//' "expected.$rank") <(sed 's/ #.*//' "found.$rank") |
            sed -n '1s/[^0-9].*//p')
        [[ -n $line ]] || continue
        head -n "$line" "found.$rank" | tac | sed '/^step/q' | tac
        fail "rank $rank's last line above should be: $(sed -n "${line}p" "expected.$rank")"
    done
}

readonly low=FERRY_MPI_DIRECT_SIZE=16K

host_random() {
    reference 3 1 150
    agrees host
}

sim_random_one_gpu() {
    reference 2 2 300
    agrees device
    agrees mixed $low
    agrees private $low SIM_QUEUES=1
    agrees mixed SIM_MPS=1
}

sim_random_three_ranks() {
    reference 3 3 150
    agrees mixed $low
    agrees odd $low
    agrees device $low SIM_GPUS=2
}

sim_random_without_sharing() {
    reference 2 5 150
    agrees device $low SIM_GPUS=2 SIM_PEER=none
    agrees mixed $low SIM_IPC=refused
}

if [[ $family != openmpi ]]; then
    sim_random_persistent_collectives() {
        reference 3 7 120 collectives
        agrees mixed $low
    }

    # MPICH can treat the even and the odd ranks as two machines.
    sim_random_two_machines() {
        export MPIR_CVAR_ODD_EVEN_CLIQUES=1
        reference 3 11 100
        agrees device $low
    }
fi

gpu_random() {
    reference 2 2 120
    agrees device
    agrees mixed $low
}

sim_files_random() {
    reference 2 12 60 files
    agrees device
    reference 3 13 20 files
    agrees mixed
}

sim_windows_random() {
    reference 2 14 50 windows
    agrees device
    reference 3 15 15 windows
    agrees mixed
}

# Open MPI 4.1 accumulates wrongly in host memory from MPI_Win_create, so it gets none.
sim_windows_on_devices() {
    TEST_MPI_ALLOCATE=1 reference 2 18 25 created
    agrees device
    agrees device SIM_GPUS=2 SIM_PEER=none
    agrees private FERRY_MACHINES=2
    [[ $family != openmpi ]] || return 0
    agrees mixed TEST_MPI_DYNAMIC=1
    agrees mixed TEST_MPI_DYNAMIC=1 FERRY_MACHINES=2 MPIR_CVAR_ODD_EVEN_CLIQUES=1
    TEST_MPI_ALLOCATE=1 reference 3 19 12 created
    agrees mixed
    agrees odd
}

gpu_windows_on_devices() {
    TEST_MPI_ALLOCATE=1 reference 2 18 25 created
    agrees device
    agrees device FERRY_MACHINES=2
    [[ $family == openmpi ]] || agrees mixed TEST_MPI_DYNAMIC=1
}

any_windows_on_devices_rules() {
    local cases=(device_window_{epochs,counters,types,errors,allocated})
    FERRY_LOG=info layered 2 "$programs/directed" device device_window_types # needs no porter
    contains err "; 0 bytes went through the host"
    layered 2 "$programs/directed" device "${cases[@]}"
    contains err "MPI_Put: 8 bytes at displacement 99 do not fit rank 1's window, which has 400 bytes"
    FERRY_PATH=mailbox layered 2 "$programs/directed" device "${cases[@]}"
    layered 3 "$programs/directed" device device_window_{counters,fairness}
    FERRY_MACHINES=2 MPIR_CVAR_ODD_EVEN_CLIQUES=1 layered 2 "$programs/directed" device "${cases[@]}"
    contains err 'ferry_alloc_kind is "cuda", but must be'
}

# Open MPI has no dynamic windows for threads here, and none at all on some machines.
any_windows_dynamic() {
    export TEST_MPI_SINGLE=1
    (plain 2 "$programs/directed" host empty_dynamic_window) || skip "this MPI has no dynamic windows"
    layered 2 "$programs/directed" device device_window_dynamic
    contains err "does not lie in memory that rank 1 has attached"
    FERRY_MACHINES=2 layered 2 "$programs/directed" device device_window_dynamic
}

gpu_files_random() {
    reference 2 12 60 files
    agrees mixed
}

gpu_windows_random() {
    reference 2 14 50 windows
    agrees mixed
}

any_files_rules() {
    layered 2 "$programs/directed" device file_bounds file_ends file_types file_errors
    contains err "lies only in part on a GPU"
    contains err "has a split collective already"
}

any_windows_rules() {
    layered 2 "$programs/directed" device window_bounds window_threads window_edges
    contains err "MPI_Put: the origin has 8 bytes, but the target has room for 4"
}

# stayed_on_gpu CASE MESSAGES COLLECTIVES: what each of two ranks reports at the least.
stayed_on_gpu() {
    local rank pattern
    FERRY_LOG=info layered 2 "$programs/directed" device "$1"
    for rank in 0 1; do
        pattern="rank $rank: MPI: ([0-9]+) messages? and ([0-9]+) collectives? stayed on the GPU; "
        pattern+="([0-9]+) bytes? went through the host"
        [[ $(<err) =~ $pattern ]] || fail "rank $rank gave no report"
        ((BASH_REMATCH[1] >= $2 && BASH_REMATCH[2] >= $3 && BASH_REMATCH[3] < 1024)) ||
            fail "too little stayed on the GPU"
    done
}

directed_cases() {
    layered 2 "$programs/directed" device petsc_check spill reused_address default_stream \
        no_current_context threads refusals reduce_in_place
    local call
    for call in Free_mem T_cvar_{read,write} Win_attach; do
        grep -qw "MPI_$call" err || fail "MPI_$call was not refused by name"
    done
}

sim_directed() {
    directed_cases
    layered 2 "$programs/directed" private no_current_context spill
    SIM_GPUS=2 SIM_PEER=none layered 2 "$programs/directed" device spill threads
}

sim_directed_matching() {
    FERRY_LOG=info layered 2 "$programs/directed" device queued_headers
    contains err "rank 0: MPI: 8 messages"
}

sim_directed_edges() {
    layered 2 "$programs/directed" device early_listener attached_buffer receive_errors pack_errors \
        freed_type disconnect finalize
    # Open MPI's MPI_Win_create refuses threads here.
    TEST_MPI_SINGLE=1 layered 2 "$programs/directed" device managed_memory queued_headers \
        receive_errors disconnect
}

sim_directed_unseen_free() {
    layered 2 "$programs/directed" device unseen_free
    TEST_MPI_SINGLE=1 layered 2 "$programs/directed" device unseen_free
}

sim_directed_oddities() {
    layered 2 "$programs/directed" device absent_neighbours file_progress
    [[ $family != openmpi ]] || layered 2 "$programs/directed" device odd_darray
}

# Open MPI 4 has no sessions, and MPICH 4.0 cannot start again once it has ended.
sim_directed_sessions() {
    [[ -x $programs/sessions ]] || skip "this MPI has no sessions"
    FERRY_MACHINES=2 layered 4 "$programs/sessions" before-world
    [[ $family == mpich ]] || layered 2 "$programs/sessions" again
}

any_directed_residence() {
    stayed_on_gpu resident_messages 4 0
    stayed_on_gpu resident_collectives 0 6
    stayed_on_gpu resident_neighbours 0 2
    stayed_on_gpu resident_immediate 0 11
    stayed_on_gpu resident_synchronous 3 0
}

sim_directed_short_messages() {
    SIM_GPUS=2 stayed_on_gpu resident_short 150 0
    SIM_MPS=1 layered 2 "$programs/directed" device short_without_context
    SIM_GPUS=2 layered 2 "$programs/directed" device short_flood
    SIM_MPS=1 layered 2 "$programs/directed" device short_then_collective
    lacks err "refuses to export"
    FERRY_LOG=info layered 2 "$programs/directed" device resident_bursts
    contains err "rank 0: MPI: 34 messages"
}

any_directed_immediate() {
    layered 2 "$programs/directed" device immediate_{mixed,burst,mismatch}
    contains err "MPI_Iallreduce: "
    TEST_MPI_SINGLE=1 layered 3 "$programs/directed" device resident_immediate immediate_{mixed,teams}
}

sim_directed_host_only() {
    layered 2 "$programs/directed" host host_only host_errors
}

gpu_directed() {
    directed_cases
}

sim_mixing() {
    layered 3 "$programs/directed" device mixing
    SIM_GPUS=2 layered 2 "$programs/directed" device mixing
}

any_mixing_from_the_start() {
    layered 2 "$programs/directed" device first_mixing
}

any_mixing_keeps_stream_order() {
    FERRY_GRACE=200ms layered 2 "$programs/directed" device late_peer long_kernel idle_heap
    lacks err "goes ahead"
    FERRY_GRACE=200ms layered 3 "$programs/directed" device late_bystander
    lacks err "goes ahead"
}

any_mixing_on_the_default_stream() {
    FERRY_GRACE=100ms layered 3 "$programs/directed" device opposite_orders
    contains err "goes ahead of the stream"
}

any_mixing_with_reused_addresses() {
    FERRY_MPI_DIRECT_SIZE=16K layered 2 "$programs/directed" device reuse_beside_collective
}

# This program links the layer.
sim_extensions() {
    plain 3 "$programs/extensions" device queries streams from_mpi
    SIM_GPUS=2 SIM_PEER=none layered 2 "$programs/extensions" device streams from_mpi
}

sim_extensions_edges() {
    plain 2 "$programs/extensions" device enqueue_staged enqueue_errors
    contains err "ends with MPIX_Wait_enqueue"
    contains err "Enqueue its receive before waiting for this one"
}

sim_extensions_rules() {
    export MPIR_CVAR_CH4_RESERVE_VCIS=1 # for a stream of MPICH's own
    plain 2 "$programs/extensions" device enqueue_first enqueue_no_peer enqueue_statuses \
        enqueue_any_order enqueue_burst enqueue_arguments enqueue_sums stream_handles
}

gpu_extensions() {
    plain 2 "$programs/extensions" device queries streams from_mpi
}

any_loading() {
    local correct="in $memory memory: correct"
    layered 2 "$example"
    contains out "$correct"
    layered 2 "$build/tests/mpi/mpi_load" "$programs/module.so"
    contains out "$correct"
    plain 2 "$programs/linked"
    contains out "$correct"
}

# has_same_calls PROGRAM...: with a library of newer calls behind the layer.
has_same_calls() {
    local newer=$build/tests/mpi/libmpi_newer.so
    local layer=$build/src/ferry/lib/libferry-mpi.so
    export ASAN_OPTIONS+=:verify_asan_link_order=0
    plain 1 env LD_PRELOAD="$newer" "$@"
    contains out "MPI_Send: 1 1"
    contains out "MPI_Comm_detach_buffer: 1 1"
    contains out ": 0 0"
    mv out expected
    plain 1 env LD_PRELOAD="$layer:$newer" "$@"
    diff expected out || fail "the layer changes which calls the MPI seems to have"
}

host_loading_adds_no_call() {
    plain 1 "$programs/optional" early
    contains out "MPI_Send: 1 1"
    contains out ": 0 0"
    mv out expected
    layered 1 "$programs/optional" early
    diff expected out || fail "the layer changes which calls the MPI seems to have"
}

host_loading_hides_no_call() {
    has_same_calls "$programs/optional" early
    has_same_calls "$build/tests/mpi/mpi_load" "$programs/optional_module.so"
}

host_loading_on_a_strict_kernel() {
    export TEST_MPI_STRICT_KERNEL=1
    host_loading_hides_no_call
    contains err "the kernel refused a write"
}

host_loading_beside_dlclose() {
    expect 0 "$ferry" exec "$build/tests/mpi/mpi_unload" "$build/tests/mpi/libmpi_newer.so" \
        "$programs/module.so"
}

# A plug-in that called one of the layer's exports would come back to itself.
host_loading_does_not_recurse() {
    local folder=$build/src/ferry/lib
    nm -D --defined-only -j "$folder/libferry-mpi.so" | sort >exported
    nm -D --undefined-only -j "$folder/libferry-mpi-$family.so" | sed 's/@.*//' | sort >wanted
    contains exported PMPI_Send
    contains wanted PMPI_Comm_rank
    same "$(comm -12 exported wanted)" ""
}

host_loading_with_a_bad_setting() {
    ! FERRY_MPI_DIRECT_SIZE=16Q timeout --foreground 100 "${launcher[@]}" -n 1 "$ferry" exec \
        "$example" >out 2>err || fail "it ran"
    grep -q 'MPI_Init.*FERRY_MPI_DIRECT_SIZE.*16Q' err || fail "the setting is not named"
}

# refused COMMAND...: the job fails by itself.
refused() {
    local status=0
    timeout --foreground 60 "$@" >out 2>err || status=$?
    ((status != 0 && status != 124)) || fail "$* gave status $status"
    lacks out correct
}

host_loading_on_some_ranks() {
    refused "${launcher[@]}" -n 1 "$ferry" exec "$example" : -n 1 "$example"
    contains err "rank 1 runs without Ferry's MPI layer"
    # shellcheck disable=SC2016
    refused "${launcher[@]}" -n 1 sh -c '"$0"; exit' "$example" : -n 1 "$programs/linked"
    contains err "rank 0 runs without Ferry's MPI layer"
}

# Without the launcher's variable a rank is out of sight, as on another machine.
host_loading_on_some_ranks_out_of_sight() {
    [[ $family == openmpi ]] || skip "MPICH needs that variable itself"
    FERRY_GRACE=250ms FERRY_INIT_TIMEOUT=1s refused "${launcher[@]}" -n 1 "$ferry" exec "$example" : \
        -n 1 env -u OMPI_COMM_WORLD_RANK "$example"
    contains err "may lack Ferry's MPI layer. It goes on waiting"
    contains err "past FERRY_INIT_TIMEOUT"
}

host_loading_under_ferry_run() {
    refused "$ferry" run -n 2 "$example"
    contains err "MPI_Init: ferry run has started several ranks"
    contains err mpirun
    refused "$ferry" run -n 2 "$build/tests/mpi/mpi_load" "$programs/barrier_module.so"
    contains err "MPI_Barrier: ferry run has started several ranks"
    contains err "Start an MPI program with mpirun"
    # This one starts its MPI late, and sends nothing.
    expect 0 "$ferry" run -n 2 "$build/tests/mpi/mpi_load" "$programs/optional_module.so"
    contains err "start them with mpirun"
    expect 0 "$ferry" run -n 1 "$programs/optional" early
    lacks err mpirun
}

# An MPI may have loaded UCX before Ferry does.
host_loading_leaves_exit_handlers_their_network() {
    need_ucx
    [[ $family != abi ]] || skip "PyPI's MPICH loads UCX 1.20, which has no route on loopback"
    FERRY_MACHINES=2 layered 2 "$programs/barrier" exit
    same "$(xargs <out)" "correct correct"
}

crashes_without_the_layer() {
    ulimit -c 0
    ! timeout --foreground 100 "${launcher[@]}" -n 2 "$example" >out 2>&1 || fail "it did not crash"
    grep -qiE 'segmentation fault|signal:? 11|SEGV|bad address|errno 14' out || fail "it failed otherwise"
}

sim_loading_is_needed() {
    crashes_without_the_layer
}

gpu_loading_is_needed() {
    crashes_without_the_layer
}

any_fortran() {
    local binding
    for binding in 77 90 2008; do
        layered 2 "$programs/fortran_$binding"
        contains out correct
    done
}

any_nvshmem() {
    plain 3 "$programs/nvshmem" communicator
    same "$(grep -c '^correct$' out)" 3
    layered 2 "$programs/nvshmem" id
    same "$(grep -c '^correct$' out)" 2
}

any_cufftmp() {
    local setup setups=(FERRY_PATH=auto)
    [[ $backend == gpu ]] || setups+=(SIM_PEER=none)
    for setup in "${setups[@]}"; do
        plain 3 env SIM_GPUS=2 "$setup" "$programs/cufftmp"
        same "$(grep -c '^correct$' out)" 3
        contains err "cufftMpMakeReshape: the input boxes of ranks 0 and 1 overlap"
    done
}

run_cases
