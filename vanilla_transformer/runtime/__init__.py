"""Ways to run a trained model faster, none of which a saved model needs."""
