"""The Textual app. It reads the log, and steers a run only by adding events to it."""
