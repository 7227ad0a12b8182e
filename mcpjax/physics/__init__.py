"""One MuJoCo model, stepped by any of four engines behind one protocol."""
