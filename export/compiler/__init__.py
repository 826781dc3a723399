"""From a `Program` to C, and from C to a loaded library."""
