"""The backend that solves the dual problem on the kernel's own values."""
