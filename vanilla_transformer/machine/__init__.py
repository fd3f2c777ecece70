"""What this process has to work with. Needs no torch."""
