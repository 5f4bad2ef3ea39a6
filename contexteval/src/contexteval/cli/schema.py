import json

import click

from contexteval.cases.suites.schema import SCHEMA


@click.command("schema")
def command() -> None:
    """Print the JSON Schema of a suite, for an editor to check and complete one."""
    click.echo(json.dumps(SCHEMA, indent=2))
