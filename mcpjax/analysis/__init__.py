"""Looking at what was learnt, and taking it elsewhere: plots, videos and export."""
