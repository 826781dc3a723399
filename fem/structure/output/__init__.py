"""What a solve writes: its history, fields, plot and checkpoint."""
