"""Runs untrusted programs under limits. docs/sandbox.md states the guarantees."""

from .cuda import probe_cuda
from .exposure import gpu_devices
from .jobs import Backend, Call, Command, File, Job, Limits, Result, SandboxError, Status, Tree
from .sandbox import Sandbox, probe
