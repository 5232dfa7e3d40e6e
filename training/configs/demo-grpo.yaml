# GRPO on the demo model, rewarded by the simulator's truth.
init: demo
states: [1]
steps: 200
batch: 4
micro_batch: 4
group: 8
sampling_steps: 4
stochastic_steps: 3
learning_rate: 3.0e-5
gradient_checkpointing: false
held_out: 64
save_every: 50
