"""Internal variables that are tensors: their flow rule, and the isotropic form of branches."""
