"""Whether to believe a fit: its residuals, its influential rows, its prior, and how it does on new data."""
