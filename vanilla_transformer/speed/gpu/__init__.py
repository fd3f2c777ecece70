"""What only a CUDA GPU needs."""
