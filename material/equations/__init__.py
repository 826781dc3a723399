"""The language that materials are written in, and the `Program` that they become."""
