#!/bin/bash
# Usage: machines.sh MACHINES GBITS LAUNCHER RANKS COMMAND...
# Runs a benchmark on machines that are network namespaces behind one switch. GBITS is each
# machine's link in each direction, or 0 for no limit. LAUNCHER is `ferry`, or an MPI's mpiexec.
set -euo pipefail

if [[ $1 == node* ]]; then
    # As a launcher's remote shell.
    exec ip netns exec "$1" unshare --uts --ipc bash -c "hostname $1; ${*:2}"
fi
if [[ -z ${IS_ISOLATED:-} ]]; then
    isolate=(unshare --net --mount --uts --pid --fork --kill-child --mount-proc)
    ((EUID == 0)) || isolate+=(--map-root-user)
    IS_ISOLATED=1 exec "${isolate[@]}" bash "$0" "$@"
fi
machines=$1 gbits=$2 launcher=$3 ranks=$4
shift 4
shell=$(realpath "$0")

mount -t tmpfs none /run
mount -t sysfs none /sys
hostname head
printf '%s\n' "127.0.0.1 localhost" "10.77.0.254 head" >/run/hosts
ip link set lo up
ip link add name switch up type bridge mcast_snooping 0
ip address add 10.77.0.254/24 dev switch
hosts=
for ((host = 1; host <= machines; host++)); do
    ip netns add "node$host"
    ip link add name "port$host" master switch up type veth peer name eth0 netns "node$host"
    ip -n "node$host" -batch - <<COMMANDS
link set lo up
address add 10.77.0.$host/24 dev eth0
link set eth0 up
COMMANDS
    if ((gbits)); then
        limit=(root tbf rate "${gbits}gbit" burst 256kb latency 20ms)
        tc -n "node$host" qdisc add dev eth0 "${limit[@]}"
        tc qdisc add dev "port$host" "${limit[@]}"
    fi
    echo "10.77.0.$host node$host" >>/run/hosts
    echo "node$host slots=$((ranks / machines))" >>/run/hostfile
    hosts+=${hosts:+,}node$host:$((ranks / machines))
done
mount --bind /run/hosts /etc/hosts
for ((host = 1; host <= machines; host++)); do
    until [[ $(ip -n "node$host" -brief link show eth0) == *" UP "* ]]; do sleep 0.02; done
done

start_ranks() {
    local rank started=() process
    unset FERRY_MACHINES
    truncate -s 1M /run/team
    export FERRY_ROOT=node1 FERRY_JOB=bench FERRY_SIZE=$ranks BENCH_TEAM_ADDRESS=/run/team
    export NCCL_SOCKET_IFNAME=eth0 # nccl-bench would take loopback
    for ((rank = 0; rank < ranks; rank++)); do
        FERRY_RANK=$rank "$shell" "node$((1 + rank * machines / ranks))" exec "${@@Q}" &
        started+=($!)
    done
    for process in "${started[@]}"; do wait "$process"; done
}

# Binding is off, since every machine would take the same first core. UCX would find that the
# machines share memory.
if [[ $launcher == ferry ]]; then
    start_ranks "$@"
elif [[ $("$launcher" --version) == *HYDRA* ]]; then
    UCX_TLS=^sm "$launcher" -launcher rsh -launcher-exec "$shell" -hosts "$hosts" -n "$ranks" "$@"
else
    unset OMPI_MCA_plm
    "$launcher" --allow-run-as-root --bind-to none --mca plm_rsh_agent "$shell" \
        --hostfile /run/hostfile -n "$ranks" "$@"
fi
if (($(</sys/class/net/port1/statistics/rx_packets) < 50)); then
    echo "The job did not use the network." >&2
    exit 1
fi
