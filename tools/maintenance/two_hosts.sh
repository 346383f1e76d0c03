#!/usr/bin/env bash
# Trains across two network namespaces joined by a virtual cable, as two hosts would. Needs root and iproute2.
# tools/maintenance/two_hosts.sh FOLDER [KEY VALUE ...]; each host gets a folder of its own, as if they shared no disk.
set -euo pipefail
out=$1
shift
hosts=("explore-$$-0" "explore-$$-1")
trap 'for host in "${hosts[@]}"; do ip netns delete "$host"; done' EXIT
for host in "${hosts[@]}"; do ip netns add "$host"; done
ip link add cable netns "${hosts[0]}" type veth peer name cable netns "${hosts[1]}"
workers=()
for rank in 0 1; do
    ip -n "${hosts[rank]}" address add "10.77.0.$((rank + 1))/24" dev cable
    ip -n "${hosts[rank]}" link set cable up
    ip -n "${hosts[rank]}" link set lo up
done
# Each host gets a /dev/shm of its own, or else the workers would share memory and send nothing through the cable.
with_own_memory=(unshare --mount sh -c 'mount -t tmpfs tmpfs /dev/shm && exec "$@"' sh)
for rank in 0 1; do
    RANK=$rank WORLD_SIZE=2 MASTER_ADDR=10.77.0.1 MASTER_PORT=29500 GLOO_SOCKET_IFNAME=cable \
        ip netns exec "${hosts[rank]}" "${with_own_memory[@]}" explore train occant_depth --out "$out/host-$rank" \
        THREADS 1 WORKERS.CHECK_PERIOD 1 TRAIN.TOTAL_STEPS 16000 "$@" &
    workers+=($!)
done
for worker in "${workers[@]}"; do wait "$worker"; done
ip -n "${hosts[0]}" -statistics link show cable
