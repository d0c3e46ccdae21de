"""Small frozen types and the plumbing that every other package shares."""
