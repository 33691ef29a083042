"""The `slack manifest` command prints the manifest from which Slack creates Windsock's app."""

import json
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

ROUTE = "/windsock/slack"
LONGEST_NAME = 35  # Slack's limit

app = typer.Typer(help="Set up the Slack app.", no_args_is_help=True, rich_markup_mode=None)


@app.command("manifest")
def manifest(
    url: Annotated[
        str | None,
        typer.Option(
            "--url",
            metavar="URL",
            help="Airflow's public address, to take clicks there and not by Socket Mode.",
        ),
    ] = None,
    name: Annotated[str, typer.Option("--name", metavar="NAME", help="The app's name.")] = "Windsock",
) -> None:
    """Print the manifest of a Slack app with buttons, to paste at api.slack.com/apps."""
    name = name.strip()
    if not 0 < len(name) <= LONGEST_NAME:
        raise typer.BadParameter(f"Slack takes 1 to {LONGEST_NAME} characters.", param_hint="--name")
    interactivity: dict[str, Any] = {"is_enabled": True}
    if url is not None:
        interactivity["request_url"] = _request_url(url)
    document = {
        "display_information": {"name": name, "description": "Alerts from Apache Airflow"},
        "features": {"bot_user": {"display_name": "windsock"}},
        "oauth_config": {"scopes": {"bot": ["chat:write"]}},
        "settings": {
            "interactivity": interactivity,
            "socket_mode_enabled": url is None,
            "token_rotation_enabled": False,
        },
    }
    print(json.dumps(document, indent=2))


def _request_url(url: str) -> str:
    """Return the route's address, from that of Airflow, of Windsock's pages or of the route itself."""
    url = url.strip()
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme != "https" or not parts.hostname or parts.query or parts.fragment or " " in url:
        raise typer.BadParameter(
            "write it like https://airflow.example.com. Slack needs HTTPS.", param_hint="--url"
        )
    return url.rstrip("/").removesuffix(ROUTE).removesuffix("/windsock") + ROUTE
