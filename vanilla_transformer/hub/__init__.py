"""Loads models from a folder or the Hugging Face Hub, writes their cards and uploads them."""
