"""One reader a file format. They know no application, and import no torch."""
