# The paper's SFT recipe on OmniGen2, with all weights trained.
# Memory, estimated: 26 GiB on each of 8 GPUs.
model: OmniGen2/OmniGen2
lora_rank: 0
parallelism: fsdp
states: [4]
epochs: 2
batch: 8
learning_rate: 1.0e-5
dropout: 0.1
teacher: OmniGen2/OmniGen2
workers: 2
