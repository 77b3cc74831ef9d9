"""Each module's `draw(study, runs)` yields its pictures and tables, or nothing if no run concerns it."""
