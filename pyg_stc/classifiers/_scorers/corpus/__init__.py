"""The models that read one graph of all texts and words."""
