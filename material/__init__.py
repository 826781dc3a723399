"""The material contract, datasets, classical laws, learned frameworks and their training."""
