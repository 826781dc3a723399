"""Learned inelastic material models for finite-element solves."""
