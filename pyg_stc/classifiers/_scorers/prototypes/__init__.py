"""Learning from class names and few labels, on a graph of texts."""
