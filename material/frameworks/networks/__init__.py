"""Neural networks in torch, and their weights as symbols."""
