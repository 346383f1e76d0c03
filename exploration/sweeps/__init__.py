"""Sweeps over config keys and seeds. `plan` lists the trials, `running` runs them, and `results` reports on them."""
