"""Materials at quadrature points, and the elements that turn them into nodal forces."""
