"""Many scans in one job, into a BIDS derivative."""
