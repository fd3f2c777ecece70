"""Makes real text fit for a model: splits it, shields what is not language, and respells the rest."""
