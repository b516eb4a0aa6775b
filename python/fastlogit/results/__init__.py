"""The fitted model: its figures, summary and stored form."""
