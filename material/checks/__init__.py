"""What a material does, measured from outside: its guarantees, and its character."""
