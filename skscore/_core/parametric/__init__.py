"""A density that the user writes down. Only `formula` and its imports need JAX."""
