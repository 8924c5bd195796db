"""The models that read one graph for each text."""
