"""Label formats, metrics and reports."""
