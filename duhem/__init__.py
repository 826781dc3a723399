"""Learned inelastic material models for finite-element solves. __init__.pyi lists the names."""

import lazy_loader

# Names are imported on first use, so that a solve does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
