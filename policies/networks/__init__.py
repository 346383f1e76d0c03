"""Building blocks of learned policies: encoders, recurrent cells and action distributions."""
