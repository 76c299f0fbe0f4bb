"""Runs untrusted programs under limits. docs/sandbox.md states the guarantees."""

from .jobs import Backend, Call, Command, File, Job, Limits, Result, SandboxError, Status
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
    "probe",
]
