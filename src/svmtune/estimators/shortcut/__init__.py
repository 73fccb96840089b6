"""Cross-validating a user's own SVM or Pipeline on shared kernels, without changing the winner."""
