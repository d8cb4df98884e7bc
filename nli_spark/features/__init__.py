"""Documents to sparse vectors."""
