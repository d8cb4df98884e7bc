"""What a corpus shows apart from a score: the audit, evidence, profiles and the choice of families."""
