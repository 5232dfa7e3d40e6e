# The paper's reinforcement learning, for any family. Give the SFT weights with --init.
# Memory, estimated for OmniGen2 with all weights: 80 GiB on each of 8 GPUs, of which the judge takes 16.
judge: Qwen/Qwen2.5-VL-7B-Instruct
reward: hard
parallelism: fsdp
states: [4]
epochs: 1
batch: 8
group: 4
learning_rate: 1.0e-5
save_every: 50
log_every: 1
