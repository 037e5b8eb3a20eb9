"""Results for reading: text, exported tables and HTML pages."""
