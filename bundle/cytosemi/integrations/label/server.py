"""MONAI Label's web application, closed to web pages from elsewhere and with our errors as short messages."""

from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from monailabel.app import app

from cytosemi.jobs.startup import input_error_in

_LOOPBACK = ("127.0.0.1", "localhost", "::1")


@app.middleware("http")
async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
    """The stock server lets any page that the user's browser shows read the images, and has no login."""
    addresses = f"//{request.headers.get('host')}", request.headers.get("origin", "//localhost")
    if any(urlsplit(address).hostname not in _LOOPBACK for address in addresses):
        return JSONResponse({"detail": "This server answers only programs on its own machine."}, 403)
    if request.url.path in ("/", "/docs"):  # those pages load scripts from the internet
        return PlainTextResponse("MONAI Label is running with cytosemi. Give this address to QuPath or DSA.")
    try:
        return await answer(request)
    except Exception as error:
        if (fault := input_error_in(error)) is None:
            raise
        return JSONResponse({"detail": str(fault)}, 400)
