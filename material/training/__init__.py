"""Fitting a learned model to stress histories."""
