"""Queries a provider for its available models."""

import asyncio
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..sandbox import Sandbox
from ..supervisor import LineTooLongError
from .driver import load_driver_class
from .models import ModelList
from .outcome import RequestFailedError, RunFailedError
from .provider import Ability, Program
from .request import RunRequest
from .transcript import Transcript

# The server waits 60 seconds for the response.
_TIMEOUT_SECONDS = 45


async def list_models(program: Program, env: Mapping[str, str], sandbox: Sandbox | None = None) -> ModelList:
    """Query the provider itself, so a new model needs no daemon update. Raises RequestFailedError.

    A task's `env` needs its `sandbox`.
    """
    if Ability.MODEL not in program.provider.abilities:
        return ModelList(supported=False)
    title = program.provider.title
    driver_class = await asyncio.to_thread(load_driver_class, program.provider)
    with tempfile.TemporaryDirectory(prefix="multica-models-", ignore_cleanup_errors=True) as name:
        temp_dir = await asyncio.to_thread(Path(name).resolve)
        request = RunRequest(
            task_id="",
            prompt="",
            workdir=temp_dir,
            state_dir=temp_dir,
            marker=temp_dir,
            env=env,
            sandbox=(sandbox or Sandbox()).extend(writable=[temp_dir]),
            host_mcp_patterns=() if sandbox else ("*",),
        )
        driver = driver_class(program, request, Transcript(lambda _: None), lambda: None)
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS):
                models = await driver.list_models()
        except TimeoutError:
            raise RequestFailedError(
                f"{title} did not list its models within {_TIMEOUT_SECONDS} seconds."
            ) from None
        except (RunFailedError, LineTooLongError, OSError) as error:
            raise RequestFailedError(f"{title} did not list its models: {error}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise RequestFailedError(f"{title} listed its models in an unknown format.") from error
    return ModelList(
        supported=True, fallback=not models, models=list({model.id: model for model in models}.values())
    )
