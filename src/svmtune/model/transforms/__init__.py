"""The steps between raw rows and the rows that a kernel sees."""
