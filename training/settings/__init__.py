"""What a run is asked to do: the job, its recipe, and the presets and architectures that give the defaults."""
