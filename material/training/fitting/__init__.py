"""Fitting the weights of a model whose form is given."""
