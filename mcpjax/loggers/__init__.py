"""Where the metrics of each update are shown."""
