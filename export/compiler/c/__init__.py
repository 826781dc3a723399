"""The templates of the kernel. solver.c is the local Newton solve."""
