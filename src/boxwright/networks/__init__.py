"""One file per neural detector."""
