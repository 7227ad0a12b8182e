"""Neural networks, their distributions, and the running statistics of their inputs."""
