"""What a run writes about itself: metrics, log files and provenance."""
