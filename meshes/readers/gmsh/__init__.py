"""gmsh's files, and what Neper adds to them."""
