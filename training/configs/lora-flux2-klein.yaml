# A cDiT adapter for FLUX.2 klein base 4B, on one home GPU.
# Memory, estimated: 17 GiB, or 25 GiB with --megapixels 1.
model: black-forest-labs/FLUX.2-klein-base-4B
lora_rank: 32
states: [4, 4, 1, 2]
megapixels: 0.5
draft_share: 0.25
epochs: 2
batch: 4
learning_rate: 1.0e-4
warmup_steps: 100
teacher: stock
