"""Everything that we would like to know of a GPU or TPU, in one command."""
