"""Files to documents: reading, checking and filtering."""
