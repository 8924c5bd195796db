"""Other ways to classify text, each tuned on validation texts. They need the baselines extra."""
