"""What executes a `Program` in Python, and so meets the contract."""
