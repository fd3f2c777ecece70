"""Token ids in, scored token ids out: batching, searches and forced passes."""
