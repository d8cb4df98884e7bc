"""Feedback to the user: progress while a job runs, and a journal of notes and warnings at the end."""
