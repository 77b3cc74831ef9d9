"""Run folders to figures, tables and a page."""
