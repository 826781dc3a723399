"""The forms whose internal variables are tensors: branches, sliders and grains."""
