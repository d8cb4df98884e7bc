"""Feature extraction, which turns documents into sparse vectors."""
