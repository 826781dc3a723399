"""Stress histories and loading paths, in memory and in files."""
