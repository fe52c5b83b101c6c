"""The `benchmark` subcommand: the standard workloads, and their time, memory and error."""
