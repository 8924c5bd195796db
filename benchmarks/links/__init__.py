"""Texts with links, against the text alone and an SVM with one-hot links."""
