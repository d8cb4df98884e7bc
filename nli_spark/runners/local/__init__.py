"""The local runner: Arrow in memory, NumPy, and joblib. It neither spills nor retries."""
