"""How well a trained model matches its data, and why if it does not."""
