"""From a job to the recipe and the model that its run begins with."""
