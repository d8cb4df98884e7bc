"""The recurring n-gram miner."""
