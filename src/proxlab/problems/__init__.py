"""What is to be solved: objectives, certificates and metrics."""
