"""Tasks that are written as a user would write them, with the public interface alone."""
