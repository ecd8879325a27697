"""What the commands `validate`, `prepare` and `new` do, as functions that print nothing."""
