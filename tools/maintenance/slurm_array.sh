#!/usr/bin/env bash
# Checks on a real SLURM that a task of a job array requeues itself alone, and then resumes.
# tools/maintenance/slurm_array.sh FOLDER; needs root, iproute2, and Debian's slurmctld, slurmd, slurm-client and munge.
# The cluster has one node, lives in FOLDER and in a network namespace with only loopback, and ends with the script.
set -euo pipefail
if [ -z "${IN_OWN_NETWORK:-}" ]; then
    IN_OWN_NETWORK=1 exec unshare --net "$0" "$@"
fi
ip link set lo up
ip address add 127.0.0.2/8 dev lo  # SLURM resolves no name on a host whose only address is 127.0.0.1
mkdir "$1"
cd "$1"

export SLURM_CONF=$PWD/slurm.conf GLOO_SOCKET_IFNAME=lo MASTER_ADDR=127.0.0.1
cat > "$SLURM_CONF" << END
ClusterName=check
SlurmctldHost=$(hostname --short)(127.0.0.1)
AuthInfo=socket=$PWD/munge.socket
StateSaveLocation=$PWD/state
SlurmdSpoolDir=$PWD/spool
SlurmctldPidFile=$PWD/slurmctld.pid
SlurmdPidFile=$PWD/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=node NodeHostname=$(hostname --short) NodeAddr=127.0.0.1 CPUs=4
PartitionName=all Nodes=node Default=YES
END

wait_until() {
    for _ in $(seq 300); do
        "$@" > /dev/null 2>&1 && return
        sleep 1
    done
    echo "Gave up waiting for: $*" >&2
    return 1
}
queue_is_empty() { [ -z "$(squeue --noheader)" ]; }
is_pending() { [ "$(squeue --noheader --jobs "$1" --format %T)" = PENDING ]; }
restarts() { scontrol show job "$1" | grep --only-matching 'Restarts=[0-9]*'; }

daemons=()
stop_cluster() {
    if [ -n "${array:-}" ]; then
        scancel "$array" && wait_until queue_is_empty || true
    fi
    kill "${daemons[@]}"
    wait
}
trap stop_cluster EXIT
mungekey --create --keyfile munge.key
munged --foreground --key-file "$PWD/munge.key" --socket "$PWD/munge.socket" --pid-file "$PWD/munged.pid" \
    --seed-file "$PWD/munged.seed" 2> munged.log &
daemons+=($!)
wait_until test -S munge.socket
slurmctld -D > slurmctld.log 2>&1 &
daemons+=($!)
slurmd -D -N node > slurmd.log 2>&1 &
daemons+=($!)

array=$(sbatch --parsable --array 0-1 --ntasks 2 --requeue --open-mode append --wrap \
    'srun explore train explore_flat --out run-$SLURM_ARRAY_TASK_ID SEED $SLURM_ARRAY_TASK_ID \
        ENV.NUM_ENVS 2 THREADS 1 DEVICE cpu TRAIN.LOG_PERIOD 1 TRAIN.TOTAL_STEPS 1e9')
wait_until test -s run-0/metrics.jsonl
wait_until test -s run-1/metrics.jsonl

# The last task is the one whose SLURM_JOB_ID is the array's.
scancel --signal USR2 "${array}_1"
wait_until is_pending "${array}_1"
echo "Task 0: $(restarts "${array}_0"). Task 1, which had the signal: $(restarts "${array}_1")."
[ "$(restarts "${array}_0")" = Restarts=0 ]
scontrol update "JobId=${array}_1" StartTime=now  # SLURM would hold it back for two minutes
wait_until grep Resuming run-1/logs/worker-0.log
grep Resuming run-1/logs/worker-0.log
