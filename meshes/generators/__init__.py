"""Microstructures that are made from a seed."""
