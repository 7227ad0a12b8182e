Policy=None
