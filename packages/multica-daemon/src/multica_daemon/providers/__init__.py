"""Discovers and runs the providers installed on this machine. Independent of the server's API."""

from .attempts import run_agent
from .catalog import acp_provider, load_providers
from .credentials import find_needed_credentials
from .discovery import Discovery, build_command_program
from .driver import Driver, load_driver_class
from .events import Event, EventSink, Message, RateLimits, SessionStarted, UsageUpdated
from .host.skills import LocalSkills, SkillBundle, list_local_skills, read_local_skill
from .mcp import HostAllowlist
from .mcp_allowlist import hide_provider_secrets
from .model_listing import list_models
from .models import ModelList
from .outcome import FailureReason, Outcome, RequestFailedError, RunFailedError, Usage
from .pool import WORKER_DIRECTORY_NAME, PoolLimits, SharedTempDirectories, WarmPool
from .provider import Ability, Program, Provider
from .replay import replay_agent
from .request import DisabledSkill, RunRequest, Timeouts
from .steering import SteeringChannel, SteeringResult
from .usage import sum_usage

__all__ = [
    "WORKER_DIRECTORY_NAME",
    "Ability",
    "DisabledSkill",
    "Discovery",
    "Driver",
    "Event",
    "EventSink",
    "FailureReason",
    "HostAllowlist",
    "LocalSkills",
    "Message",
    "ModelList",
    "Outcome",
    "PoolLimits",
    "Program",
    "Provider",
    "RateLimits",
    "RequestFailedError",
    "RunFailedError",
    "RunRequest",
    "SessionStarted",
    "SharedTempDirectories",
    "SkillBundle",
    "SteeringChannel",
    "SteeringResult",
    "Timeouts",
    "Usage",
    "UsageUpdated",
    "WarmPool",
    "acp_provider",
    "build_command_program",
    "find_needed_credentials",
    "hide_provider_secrets",
    "list_local_skills",
    "list_models",
    "load_driver_class",
    "load_providers",
    "read_local_skill",
    "replay_agent",
    "run_agent",
    "sum_usage",
]
