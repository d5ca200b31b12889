"""A density that the user writes down."""
