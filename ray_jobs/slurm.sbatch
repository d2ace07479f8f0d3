#!/usr/bin/env bash
# Starts Ray on a Slurm allocation and runs one savqa command on it. From the login node, with savqa on PATH:
#
#     sbatch slurm.sbatch train /shared/stores/gqa --out /shared/runs/a --preset full --workers 8
#
# The same line again goes on from the last checkpoint. See docs/cluster.md.
#SBATCH --job-name=savqa
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=32
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@300
set -euo pipefail

store=$(realpath "$2")
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | sed -n 1p)
port=$((20000 + SLURM_JOB_ID % 10000))
address=$(getent ahostsv4 "$head" | awk 'NR == 1 { print $1 }'):$port

# Compute nodes may have no network, and other users can reach them.
export HF_HUB_OFFLINE=1 RAY_USAGE_STATS_ENABLED=0 RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export RAY_AUTH_TOKEN

# Each node reads its own copy of the store. Derived data stays with the shared one.
export SAVQA_LOCAL_STORE=${SLURM_TMPDIR:-/tmp}/savqa-store-$SLURM_JOB_ID
trap 'srun --overlap rm -rf "$SAVQA_LOCAL_STORE"' EXIT
srun rsync -a --exclude stages "$store/" "$SAVQA_LOCAL_STORE/"

# Some versions of srun do not inherit --cpus-per-task, and would bind each node's workers to one core.
cpus=--cpus-per-task=$SLURM_CPUS_PER_TASK
start=(ray start --block --num-cpus="$SLURM_CPUS_PER_TASK")
srun --overlap "$cpus" --nodes=1 --ntasks=1 --nodelist="$head" \
    "${start[@]}" --head --node-ip-address="${address%:*}" --port="$port" --min-worker-port=30000 --max-worker-port=39999 \
    --include-dashboard=false &
if ((SLURM_JOB_NUM_NODES > 1)); then
    others=$((SLURM_JOB_NUM_NODES - 1))
    srun --overlap "$cpus" --nodes=$others --ntasks=$others --exclude="$head" "${start[@]}" --address="$address" &
fi

# savqa refuses workers that the cluster lacks, so every node must have joined.
timeout 600 python - "$address" "$SLURM_JOB_NUM_NODES" <<'PYTHON'
import sys, time, ray
ray.init(sys.argv[1], logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[2]):
    time.sleep(1)
PYTHON

# Five minutes before the time is up, Slurm signals this script alone, so that Ray lives until the checkpoint is written.
savqa "$@" --address "$address" &
command=$!
trap 'kill -TERM $command' TERM
status=0
wait $command || { wait $command || status=$?; }
exit $status
