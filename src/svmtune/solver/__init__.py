"""The quadratic program, and the kernel matrices that it is solved on."""
