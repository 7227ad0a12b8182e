"""Tasks that users define: the public base class, and what runs and checks its subclasses."""
