Run=load=train=None
