"""The energies and flow rules that several forms of model share."""
