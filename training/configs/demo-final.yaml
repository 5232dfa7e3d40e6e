# The demo model, step 3 of 3: causal rollouts of every length, from its teacher (--init demo-teacher).
states: [4, 4, 4, 4, 1, 2, 3, 5, 6, 7, 8]
draft_share: 0.2
steps: 2000
batch: 96
micro_batch: 96
optimizer: muon
learning_rate: 1.0e-3
weight_decay: 0.05
warmup_steps: 50
cooldown_share: 0.7
gradient_checkpointing: false
time_grid: 24
dropout: 0
# Pixels survive noise far better than latents do, so history is noised further than by default.
forcing_shift: 6
consistency_times: [0.3, 0.7]
held_out: 8
