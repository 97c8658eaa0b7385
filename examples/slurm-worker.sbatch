#!/bin/bash
# Runs a gpool worker as a Slurm job, which adds the job's GPUs, cores and memory to a grid.
# The worker leaves the grid before the Slurm job reaches its time limit.
#   gpool admin invite worker --uses 20 --expires 90d > token && chmod 600 token
#   sbatch --gpus-per-node 2 --time 1-0 slurm-worker.sbatch token [WORKER'S OPTIONS]
# It runs only your own gpool jobs, unless you add: --run-as "$USER"
#SBATCH --job-name gpool-worker
#SBATCH --nodes 1
#SBATCH --gpus-per-node 1
#SBATCH --time 12:00:00
set -euo pipefail

fail() {
    echo "slurm-worker: $1" >&2
    exit 1
}

[[ ${SLURM_JOB_ID:-} ]] || fail "submit this with sbatch"
[[ -r ${1:-} ]] || fail "name a file that holds a token from 'gpool admin invite worker'"
((EUID != 0)) || fail "submit this as an ordinary user; root's worker would leave Slurm's cgroup"
token=$1
shift

# A state folder must be on a local disk, and only one worker can use it at a time. Taking the first
# folder that is not locked lets the next Slurm job on this machine come back as the same node.
states=${GPOOL_SLURM_STATES:-/var/tmp/gpool-slurm-$EUID}
(umask 077 && mkdir -p "$states")
[[ -O $states && ! -L $states ]] || fail "$states is not yours; set GPOOL_SLURM_STATES"
for ((slot = 1; ; slot++)); do
    exec 9>"$states/$slot.lock"
    flock --nonblock --conflict-exit-code 99 9 && break
    (($? == 99)) || fail "cannot lock $states/$slot.lock; set GPOOL_SLURM_STATES to a local folder"
done

# Unless Slurm confines devices, the driver shows the other jobs' GPUs too.
if [[ ${SLURM_JOB_GPUS:-} ]]; then
    share=(--only-gpus "$CUDA_VISIBLE_DEVICES")
else
    share=(--gpus none)
fi
# If Slurm has not bound this job to its cores, the worker would count all of the machine's.
(($(env -u OMP_NUM_THREADS nproc) <= SLURM_CPUS_ON_NODE)) || share+=(--cpus "$SLURM_CPUS_ON_NODE")
mem_mib=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE +
    ${SLURM_MEM_PER_GPU:-0} * ${SLURM_GPUS_ON_NODE:-0}))}
((mem_mib == 0)) || share+=(--mem "$mem_mib")

left=$(squeue --noheader --jobs "$SLURM_JOB_ID" --format %L)
# With exec, the SIGTERM of a preemption or of scancel reaches the worker and makes it leave.
exec gpool-worker --state "$states/$slot" --join - "${share[@]}" \
    --leave-within "$left" --drain-for 10m "$@" <"$token"
