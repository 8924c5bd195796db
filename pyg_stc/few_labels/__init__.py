"""Learning from a graph of unlabelled texts, with few labels or none."""
