# A Ray cluster on machines that you list by address. Edit the four lines marked EDIT, then,
# from this checkout:
#
#   ray up cluster.yaml
#   ray submit cluster.yaml tune/tsp_a3c.py
#
# Each machine needs SSH, rsync and Python 3.11 or later. Keep them on a private network: Ray's
# ports must be open between them, and to nobody else. cluster/ has AWS, GCP, KubeRay and Slurm.
cluster_name: seqrl
auth_mode: token

provider:
  type: local
  head_ip: 192.0.2.10 # EDIT
  worker_ips: [192.0.2.11] # EDIT

auth:
  ssh_user: ubuntu # EDIT
  ssh_private_key: ~/.ssh/id_ed25519

file_mounts:
  ~/seqrl: .
rsync_exclude: [.git, .venv, runs, __pycache__]

setup_commands:
  # Runs go to a folder that every node mounts, or to an s3:// URI.
  - bash ~/seqrl/cluster/configure.sh /mnt/shared/runs # EDIT
  - bash ~/seqrl/cluster/install.sh

head_start_ray_commands:
  - ray stop
  # Machines listed by address join only under the first autoscaler.
  - RAY_enable_autoscaler_v2=0 ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
