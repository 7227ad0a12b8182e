"""Pictures, videos and replays of episodes."""
