# The demo model's single-step teacher, from nothing.
model: scratch
states: [1]
steps: 2900
batch: 16
micro_batch: 16
optimizer: muon
learning_rate: 2.0e-3
weight_decay: 0.05
warmup_steps: 50
cooldown_share: 0.24
gradient_checkpointing: false
time_grid: 24
dropout: 0
held_out: 32
save_every: 100
