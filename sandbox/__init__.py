"""Runs untrusted programs under limits. docs/sandbox.md states the guarantees."""

from .jobs import Backend, Call, Command, File, Job, Limits, Result, SandboxError, Status, Tree
from .sandbox import Sandbox, probe

__all__ = [
    "Backend",
    "Call",
    "Command",
    "File",
    "Job",
    "Limits",
    "Result",
    "Sandbox",
    "SandboxError",
    "Status",
    "Tree",
    "probe",
]
