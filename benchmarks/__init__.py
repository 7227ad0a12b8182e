"""The commands behind the tables in docs/results/. Run each as `python -m benchmarks.NAME`."""
