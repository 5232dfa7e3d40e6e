# The paper's SFT recipe on Qwen-Image-Edit, with all weights trained.
# Memory, estimated: 115 GiB on each of 8 GPUs, or 45 GiB with --lora_rank 64 --teacher stock --learning_rate 1e-4.
model: Qwen/Qwen-Image-Edit
lora_rank: 0
parallelism: fsdp
states: [4]
epochs: 2
batch: 8
learning_rate: 1.0e-5
dropout: 0.1
teacher: Qwen/Qwen-Image-Edit
workers: 2
