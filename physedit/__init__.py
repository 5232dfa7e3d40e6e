"""Physically consistent image editing. Import the module you need: this one stays empty so that start-up is quick."""
