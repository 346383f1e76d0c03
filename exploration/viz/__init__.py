"""Figures, videos, reports and a live view of evaluations, training runs and scenes."""
