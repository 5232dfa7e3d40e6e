# The demo model, from its single-step teacher (--init demo-teacher) or from nothing.
model: scratch
states: [4, 1, 2, 4, 6]
steps: 2000
batch: 8
micro_batch: 8
optimizer: muon
learning_rate: 1.0e-3
weight_decay: 0.05
warmup_steps: 50
cooldown_share: 0.6
gradient_checkpointing: false
time_grid: 32
dropout: 0
forcing_shift: 6
held_out: 8
