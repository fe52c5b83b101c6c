"""The job file: one module for each table, and the loader that puts them together."""
