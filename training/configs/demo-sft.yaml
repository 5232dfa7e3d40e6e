# The demo model, from its teacher (--init demo-teacher). Without --init it trains a new one.
model: scratch
states: [4, 4, 4, 1, 2, 3, 5, 6, 6, 7, 8, 8]
draft_share: 0.15
steps: 1150
batch: 6
micro_batch: 6
optimizer: muon
learning_rate: 6.0e-4
weight_decay: 0.05
warmup_steps: 10
cooldown_share: 0.8
gradient_checkpointing: false
time_grid: 24
dropout: 0
# Pixels survive noise far better than latents do, so history is noised further than by default.
forcing_shift: 6
consistency_times: [0.3, 0.7]
save_every: 100
