"""Data, trainers and evaluation. Installed as `physedit.training`."""
