"""A fitted model and its file, with NumPy alone."""
