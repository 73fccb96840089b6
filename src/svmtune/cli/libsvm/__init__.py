"""Stand-ins for LIBSVM's tools. `commands` reads the flags, and imports the rest when needed."""
