"""The web pages, one per module. Each is a thin layer over the code of a job."""
