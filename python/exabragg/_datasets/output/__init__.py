"""Output files: one module for each format, behind the interface in `writer`."""
