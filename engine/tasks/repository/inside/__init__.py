"""Modules that run in the project's Python, 3.8 or later. They are copied into a job as the package `_evolog`."""
