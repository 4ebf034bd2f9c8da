#!/usr/bin/env bash
# Runs a command on a Ray cluster made of a Slurm allocation. It has never been launched.
# From a checkout on the shared file system, after `make setup`:
#
#   sbatch cluster/slurm.sh python tune/tsp_a3c.py --out runs/tsp
#
#SBATCH --job-name=seqrl
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
#SBATCH --signal=B:TERM@120
set -euo pipefail

export PATH="$PWD/.venv/bin:$PATH" RAY_AUTH_MODE=token
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
RAY_ADDRESS="${nodes[0]}:$((20000 + SLURM_JOB_ID % 10000))"
export RAY_AUTH_TOKEN RAY_ADDRESS

start() {
  srun --nodes=1 --ntasks=1 --nodelist="$1" ray start --block --num-cpus="$SLURM_CPUS_PER_TASK" "${@:2}" &
}
start "${nodes[0]}" --head --port="${RAY_ADDRESS#*:}"
until ray health-check --address "$RAY_ADDRESS" 2>/dev/null; do sleep 2; done
for node in "${nodes[@]:1}"; do start "$node" --address="$RAY_ADDRESS"; done
python -c "
import ray, time
ray.init()
while len(ray.nodes()) < ${#nodes[@]}: time.sleep(1)"

# The command takes this shell's place, so it hears Slurm's warning and saves before time is up.
exec "$@"
