"""Both papers' experiments. Tables say which runs they need, and each run leaves one row."""
