"""What is built from whole runs: back-translation and distillation."""
