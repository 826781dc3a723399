"""One material point with a learned yield surface, back stresses and softening."""
