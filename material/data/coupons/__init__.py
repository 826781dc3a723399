"""Coupon tests: reading the file of a test machine."""
