"""Benatti and Pedroso's experiment: the grid against direct searches, on many problems."""
