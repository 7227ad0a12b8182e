"""An agent is a stack of layers. This is all the code that turns an observation into an action."""
