"""The commands behind the figures in docs/results/. Run each as `python -m benchmarks.NAME`."""
