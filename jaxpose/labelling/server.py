"""The page's server. It answers this machine's own page, and nobody else."""

import io
import json
import mimetypes
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import pydantic
import uvicorn
from PIL import Image
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from jaxpose.data import crops, images
from jaxpose.geometry import circle
from jaxpose.labelling.assistant import Assistant
from jaxpose.labelling.session import OutOfDateError, Session
from jaxpose.labelling.state import describe
from jaxpose.labelling.suggesting import Suggester
from jaxpose.labelling.table import SKIPPED
from jaxpose.records.errors import InputError

LOOPBACK = "127.0.0.1"
# The longer side of a picture as it is sent. A phone's JPEG is then decoded at half its scale.
PICTURE_SIDE = 2000
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class _Action(pydantic.BaseModel, allow_inf_nan=False, extra="forbid"):
    def apply(self, session: Session) -> None:
        raise NotImplementedError


class _Confirm(_Action):
    id: str
    status: Literal["accepted", "corrected"]
    azimuth: float
    elevation: Annotated[float, pydantic.Field(ge=-90, le=90)] | None = None
    roll: float | None = None

    def apply(self, session: Session) -> None:
        roll_deg = None if self.roll is None else circle.difference(self.roll, 0.0)
        azimuth_deg = circle.wrap(self.azimuth)
        session.decide(self.id, self.status, azimuth_deg=azimuth_deg, elevation_deg=self.elevation, roll_deg=roll_deg)


class _Skip(_Action):
    id: str

    def apply(self, session: Session) -> None:
        session.decide(self.id, SKIPPED)


class _Box(_Action):
    id: str
    box: tuple[float, float, float, float]
    another: bool = False

    def apply(self, session: Session) -> None:
        session.set_box(self.id, self.box, is_new=self.another)


class _Undo(_Action):
    def apply(self, session: Session) -> None:
        session.undo()


class _Revisit(_Action):
    def apply(self, session: Session) -> None:
        session.revisit()


_ACTIONS: dict[str, type[_Action]] = {
    "confirm": _Confirm,
    "skip": _Skip,
    "box": _Box,
    "undo": _Undo,
    "revisit": _Revisit,
}


async def _only_our_page(request: Request, call_next: RequestResponseEndpoint) -> Response:
    """Another site may link to the page, which shows that site nothing. It may not fetch, embed or post."""
    headers, ours = request.headers, f"http://{request.headers['host']}"
    is_link = request.url.path == "/" and headers.get("sec-fetch-dest") == "document"
    is_foreign = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_link
    if is_foreign or headers.get("origin", ours) != ours:
        return PlainTextResponse("Only the labelling page itself may ask this.", 403)
    # A form on another site cannot send JSON, even from a browser that names no origin.
    if request.method == "POST" and headers.get("content-type", "").partition(";")[0] != "application/json":
        return PlainTextResponse("Send JSON.", 415)
    response = await call_next(request)
    response.headers.update(_HEADERS)
    return response


def application(session: Session) -> Starlette:
    run = secrets.token_hex(8)

    def state(_: Request | None = None, refusal: str = "", status: int = 200) -> Response:
        # Escapes carry even a file name that is not UTF-8.
        content = json.dumps({**describe(session), "run": run, "refusal": refusal})
        return Response(content, status, media_type="application/json")

    def picture(request: Request) -> Response:
        if not ((item := session.by_id.get(request.path_params["id"])) and item.listed):
            return PlainTextResponse("No such picture.", 404)
        try:
            pixels, _ = images.load_reduced(item.sample.image, lambda *size: PICTURE_SIDE / max(size))
        except InputError:
            return PlainTextResponse("This picture cannot be read.", 404)
        height, width = pixels.shape[:2]
        if (scale := PICTURE_SIDE / max(width, height)) < 0.9:
            pixels = crops.resize(pixels, (max(1, round(width * scale)), max(1, round(height * scale))))
        Image.fromarray(pixels).save(content := io.BytesIO(), "JPEG", quality=92)
        return Response(content.getvalue(), media_type="image/jpeg")

    def act(kind: type[_Action], body: bytes) -> Response:
        try:
            kind.model_validate_json(body).apply(session)
        except OutOfDateError:
            return state(None, "That object was no longer the one to label, so nothing was saved.", 409)
        except (pydantic.ValidationError, InputError) as error:
            return state(None, f"Not saved. {error}", 400)
        except OSError as error:
            return state(None, f"Not saved: {session.table.path} cannot be written ({error.strerror}).", 507)
        return state()

    def endpoint(kind: type[_Action]) -> Callable[[Request], Awaitable[Any]]:
        async def respond(request: Request) -> Response:
            return await run_in_threadpool(act, kind, await request.body())

        return respond

    return Starlette(
        routes=[
            Route("/state", state),
            Route("/picture/{id}", picture),
            *(Route(f"/{name}", endpoint(kind), methods=["POST"]) for name, kind in _ACTIONS.items()),
            Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
        ],
        middleware=[
            # A site whose name has been made to point here still sends its own name.
            Middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK, "localhost"], www_redirect=False),
            Middleware(BaseHTTPMiddleware, dispatch=_only_our_page),
        ],
    )


def listen(port: int) -> socket.socket:
    """Port 0 is any free one."""
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(f"Port {port} is in use, or is not allowed. Choose another with `port=N`.") from error


@contextmanager
def serving(session: Session, suggester: Suggester, listener: socket.socket) -> Iterator[str]:
    """Run the server and the assistant in threads, and yield the page's address."""
    # Windows' registry may call scripts plain text, which a browser refuses to run.
    mimetypes.add_type("text/javascript", ".js")
    config = uvicorn.Config(application(session), log_config=None, access_log=False, lifespan="off", ws="none")
    server, assistant = uvicorn.Server(config), Assistant(session, suggester)
    # Without this, each small answer would wait 40 ms for the acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
    threads = [threading.Thread(target=job, daemon=True) for job in (lambda: server.run([listener]), assistant.run)]
    for thread in threads:
        thread.start()
    try:
        yield address
    finally:
        server.should_exit = True
        assistant.stop()
        for thread in threads:
            thread.join()
