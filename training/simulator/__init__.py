"""Tabletop scenes whose edits have true consequences, and a scorer that knows them."""
