"""Start loading the app's libraries before a command has loaded its own."""

from contexteval.commands.settings import Overrides, is_suite, new_settings
from contexteval.errors import UserError
from contexteval.project import Project
from contexteval.supervisor.launch import PoolSpec
from contexteval.supervisor.template import HeadStart


def head_start(project: Project, overrides: Overrides) -> HeadStart:
    """A guess. None of the app's own code runs, and a pool takes it only if it is right."""
    if is_suite(overrides.entry) or overrides.scheduler:
        return HeadStart(None)
    try:
        settings = new_settings(project, overrides)
        project.load_env(settings.app.directory)
        spec = PoolSpec(settings.app, project.root)
        spec.command()
    except UserError:  # The command meets it again, in its proper place.
        return HeadStart(None)
    return HeadStart(spec)
