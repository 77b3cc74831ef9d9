"""Images with their measurements: CT, and any other linear operator."""
