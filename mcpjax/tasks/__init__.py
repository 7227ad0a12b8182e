"""What there is to learn: pure functions over one environment, which the trainer batches."""
