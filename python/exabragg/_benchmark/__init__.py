"""The standard workloads, and their time, memory and error."""
