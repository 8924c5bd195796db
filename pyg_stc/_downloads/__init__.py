"""The cache folder, and the files that are fetched into it when they are first named."""
