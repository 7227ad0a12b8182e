"""The vector engine beside MuJoCo C on published models: acceptance, agreement and speed."""
