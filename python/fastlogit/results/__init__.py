"""The fitted model: its figures, predictions, summary and stored form."""
