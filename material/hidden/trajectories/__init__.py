"""Hidden variables in repeated experiments, by kernel PCA and GENERIC models."""
