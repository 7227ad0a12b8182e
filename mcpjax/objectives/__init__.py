"""What a layer is rewarded for."""
