# SFT of the demo model on a CPU. It trains a new model, unless given --init demo or --init demo-teacher.
model: scratch
states: [4, 1]
steps: 1000
batch: 4
micro_batch: 4
learning_rate: 3.0e-4
warmup_steps: 20
cooldown_share: 0.5
gradient_checkpointing: false
time_grid: 24
dropout: 0
# Pixels survive noise far better than latents do, so history is noised further than by default.
forcing_shift: 6
consistency_times: [0.3, 0.7]
save_every: 100
