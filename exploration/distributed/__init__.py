"""Processes that train together: starting them, joining them, and stopping them."""
