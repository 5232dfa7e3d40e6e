# A cDiT adapter for Qwen-Image 2.1, whose licence is non-commercial.
# Memory, estimated: 43 GiB, or 29 GiB with --megapixels 0.5.
model: Qwen/Qwen-Image-2.1
lora_rank: 32
states: [4, 4, 1, 2]
draft_share: 0.25
epochs: 2
batch: 4
learning_rate: 1.0e-4
warmup_steps: 100
teacher: stock
