"""The command that puts a saved model behind HTTP."""

from importlib.util import find_spec
from typing import Annotated

from typer import Option

from pyg_jp.cli.messages import note
from pyg_jp.cli.options import Device, Model


def serve(
    model: Model,
    host: Annotated[
        str, Option(help="The address to listen on. Anyone who can reach it may ask anything.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    precompute: Annotated[
        float,
        Option(
            min=0,
            metavar="SECONDS",
            help="After each load, compute lists ahead for at most this long.",
        ),
    ] = 30.0,
    device: Device = "cpu",
) -> None:
    """Answer HTTP requests, and take up the model again whenever it is replaced.

    \b
    GET /recommend?src=ann&k=3
    GET /recommend?history=a121,a445
    GET /similar?ids=a121
    GET /score?src=ann&dst=a121
    GET /health

    The parameters are those of the Python methods, and a POST takes them as a JSON object. A
    request may have 1 MiB and 50,000 ids. It may ask for 1,000 lists, with k up to 1,000 and
    100,000 rows in all.
    """
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise RuntimeError(
            'serving needs FastAPI and uvicorn; run pip install ".[serve]" in the project\'s '
            "folder, or pip install fastapi uvicorn"
        )
    if not host:  # As an unset shell variable gives it. It would open every interface.
        raise ValueError("--host is empty; give an address, or leave the option out")
    from pyg_jp.server import create_app, listen, run

    app = create_app(model, device, precompute=precompute, report=note)
    with listen(host, port) as listener:
        address = f"[{host}]" if ":" in host else host
        note(f"Serving {model} at http://{address}:{listener.getsockname()[1]}")
        run(app, listener)
