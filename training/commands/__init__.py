"""The `data`, `train` and `eval` commands. `physedit.cli` imports them by name, when asked."""
