# The demo model, step 1 of 3: a single-step editor, from nothing, on pairs. The ablation starts from one too.
model: scratch
states: [1]
steps: 1000
batch: 240
micro_batch: 240
optimizer: muon
learning_rate: 2.0e-3
weight_decay: 0.05
warmup_steps: 50
cooldown_share: 0.3
gradient_checkpointing: false
time_grid: 24
dropout: 0
held_out: 8
