"""Code that is copied into the sandbox. It runs under the task's Python, with the standard library alone."""
