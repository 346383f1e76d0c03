"""Candidate viewpoints for frontier exploration: finding, scoring and describing them."""
