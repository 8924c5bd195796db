"""Benchmarks and baselines. Run each as `python -m benchmarks.NAME --help`."""
