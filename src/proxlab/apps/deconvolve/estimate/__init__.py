"""From series to activity and detections."""
