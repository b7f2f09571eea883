"""Commands that run workers, and fetch their models."""

import os
import time
from contextlib import suppress
from typing import Annotated, Literal

import typer

from worker.cli.console import AsJson, ProfileName, print_json


def up(profile: ProfileName = None) -> None:
    """Run every worker, and a private Redis unless RECALLQ_REDIS_URL is set."""
    from recallq.settings import Settings
    from worker import logs
    from worker.operations.supervisor import Supervisor

    settings = Settings.from_env(profile=profile)
    logs.configure(settings.log_level)
    supervisor = Supervisor(settings, os.environ | {"RECALLQ_PROFILE": settings.profile or ""})
    with suppress(KeyboardInterrupt), supervisor.running():
        print("recallq is ready", flush=True)
        while True:
            time.sleep(1)
            supervisor.restart_the_dead()


def worker(
    queue: Annotated[
        Literal["embed", "rerank", "search", "bulk"], typer.Argument(help="The queue to serve.")
    ],
    profile: ProfileName = None,
) -> None:
    """Run one worker. SIGTERM lets it finish what it holds."""
    from recallq.settings import Settings
    from tasks import TASKS
    from worker import logs
    from worker.runtime.parent import run_worker

    settings = Settings.from_env(profile=profile)
    logs.configure(settings.log_level)
    raise typer.Exit(run_worker(queue, settings, TASKS))


def pull(profile: ProfileName = None, as_json: AsJson = False) -> None:
    """Download, verify and prepare a profile's models, so that workers can start offline."""
    from recallq.settings import Settings
    from worker import logs
    from worker.profiles.loader import DEFAULT_PROFILE, load_profile, resolve_models

    logs.configure()
    resolved = resolve_models(load_profile(Settings.from_env(profile=profile).profile or DEFAULT_PROFILE))
    models = {
        "embedder": resolved.embedder,
        "reranker": resolved.reranker,
        "passage_reranker": resolved.passage_reranker,
    }
    if as_json:
        print_json(models)
    else:
        for role, spec in models.items():
            if spec:
                print(f"{role}: {spec.source} ({spec.fingerprint}) is verified and ready")
