"""`duhem solve`: a supported and loaded body."""
