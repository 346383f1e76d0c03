"""The trainer, its learners and their stores."""
