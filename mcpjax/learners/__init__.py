"""What improves a layer's weights from its experience."""
