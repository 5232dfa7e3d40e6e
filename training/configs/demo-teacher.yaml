# The demo model, step 2 of 3: its single-step teacher, from the base (--init) and many more pairs.
states: [1]
steps: 6000
batch: 240
micro_batch: 240
optimizer: muon
learning_rate: 2.0e-3
weight_decay: 0.05
warmup_steps: 50
cooldown_share: 0.5
gradient_checkpointing: false
time_grid: 24
dropout: 0
held_out: 8
