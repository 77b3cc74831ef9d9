"""One algorithm a file, each beside its learned form."""
