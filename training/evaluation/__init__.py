"""Scoring editors: on simulated scenes, and on public benchmarks."""
