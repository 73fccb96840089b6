"""What happens to raw features before a kernel sees them."""
