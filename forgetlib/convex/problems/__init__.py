"""The loss class, the built-in losses and their compiled kernels."""
