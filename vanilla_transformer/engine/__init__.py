"""The native decoder for CPUs, in `native/`, and its binding. Needs no torch."""
