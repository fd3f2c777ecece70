"""The normaliser in a model's tokenizer, which spells any source as the model learnt to read it. Needs no torch."""
