"""What a job tells its user: progress while it runs, and a journal at the end."""
