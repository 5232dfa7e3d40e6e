"""The paper's ablation, rerun on the demo model with the real trainers."""
