"""Scripts and runs that a policy learns from."""
