"""What runs in a job's own process: the only part of the benchmark that imports torch."""
