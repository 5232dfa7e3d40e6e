"""Datasets: folders of trajectories. Making them, checking them, and feeding them to the trainers."""
