"""Threads, memory, time and compiling, which every other package uses."""
