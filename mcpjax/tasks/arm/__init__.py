"""Three of dm_control's manipulation tasks, rebuilt from primitive shapes so that they batch."""
