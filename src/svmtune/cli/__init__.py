"""The command line. Nothing else in the package prints.

`options.py` declares each command as a dataclass, and `app.py` gives it to the function of the same
name. That function's module is imported only then, so `--help` need not wait for the library.
"""
