"""Fitting a smaller kernel expansion to a model's own decision values."""
