# A Ray cluster on machines that you can reach by SSH:  ray up cluster.yaml
# Put in your own addresses, user and paths. Every machine mounts /shared, which holds savqa's environment (`make env`),
# the store and the runs. None needs the internet. See docs/cluster.md.
cluster_name: savqa

provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS_1, WORKER_ADDRESS_2]

auth:
  ssh_user: USER
  ssh_private_key: ~/.ssh/KEY  # Ray copies it to the head, which starts the workers. Make one for this alone.

setup_commands:
  # `ray down` runs a bare `ray stop`, in a shell that has read this file.
  - grep -qs /shared/savqa/.env/bin ~/.bashrc || echo 'export PATH=$PATH:/shared/savqa/.env/bin' >> ~/.bashrc
  # Each node reads its own copy of the store. Derived data stays with the shared one.
  - mkdir -p /tmp/savqa-store && rsync -a --delete --exclude stages /shared/stores/gqa/ /tmp/savqa-store/

# Whoever can reach a Ray cluster can run code on it, so it takes a token:  openssl rand -hex 32 > /shared/ray-token
# The head schedules and needs no GPU. Its dashboard, which takes `ray job submit`, listens on its loopback.
# Autoscaler v2 counts the head as a worker, and would leave one machine out.
head_start_ray_commands:
  - /shared/savqa/.env/bin/ray stop
  - >-
    export PATH=/shared/savqa/.env/bin:$PATH RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=/shared/ray-token
    HF_HUB_OFFLINE=1 SAVQA_LOCAL_STORE=/tmp/savqa-store RAY_enable_autoscaler_v2=0 &&
    ray start --head --port=6379 --num-gpus=0 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - /shared/savqa/.env/bin/ray stop
  - >-
    export PATH=/shared/savqa/.env/bin:$PATH RAY_AUTH_MODE=token RAY_AUTH_TOKEN_PATH=/shared/ray-token
    HF_HUB_OFFLINE=1 SAVQA_LOCAL_STORE=/tmp/savqa-store &&
    ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
