"""The anisotropic form: small material points, coupled by shared unknowns."""
