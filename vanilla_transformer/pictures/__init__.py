"""Pictures of what the model attends to."""
