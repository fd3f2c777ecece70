"""The Transformer against the models that it replaced, under equal conditions."""
