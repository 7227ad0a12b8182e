"""One MuJoCo model, stepped by any of three engines behind one protocol."""
