"""Token ids in, scored token ids out: batching, constraints and forced passes."""
