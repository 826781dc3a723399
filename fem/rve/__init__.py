"""`duhem rve`: a periodic cell along many paths."""
