"""Counting the internal variables that stress histories need, for `duhem discover`."""
