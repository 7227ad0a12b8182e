"""The shipped tasks. Each uses only the public interface, so you can copy one to begin your own."""
