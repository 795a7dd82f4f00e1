"""The viewer's files, its table and the thumbnails. The server only reads, and takes no SQL and no path."""

from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from pipelines.explore.page import Page
from pipelines.report.previews import thumbnail
from store import ReelfuseError

HOST = "127.0.0.1"
# The viewer can be asked to fetch models and to call OpenAI. This policy lets it reach nothing but us.
POLICY = (
    "default-src 'self' data: blob:; script-src 'self' blob: 'wasm-unsafe-eval'; "
    "style-src 'self' 'unsafe-inline'; object-src 'none'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'"
)
HEADERS = {
    "Content-Security-Policy": POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-cache",
}


def application(viewer: Path, page: Page, rebuild: Callable[[], Page]) -> Starlette:
    def index(_: Request) -> Response:
        nonlocal page
        page = rebuild()  # The store may have changed, and its scores with it.
        return FileResponse(viewer / "index.html")

    def metadata(_: Request) -> Response:
        return JSONResponse(page.metadata)

    def dataset(_: Request) -> Response:
        pq.write_table(page.table.content, sink := pa.BufferOutputStream())
        return Response(sink.getvalue().to_pybytes(), media_type="application/octet-stream")

    def picture(request: Request) -> Response:
        cells = page.table.pictures.get(request.path_params["key"], [])
        content = thumbnail(page.subject.project, page.subject.dataset, cells)
        return Response(content, 200 if content else 404, media_type="image/jpeg")

    return Starlette(
        routes=[
            Route("/", index),
            Route("/data/metadata.json", metadata),
            Route("/data/dataset.parquet", dataset),
            Route("/pictures/{key}", picture),
            Mount("/", StaticFiles(directory=viewer)),
        ],
        middleware=[
            # Another site's name could be made to resolve to this address.
            Middleware(TrustedHostMiddleware, allowed_hosts=[HOST, "localhost"], www_redirect=False),
            Middleware(BaseHTTPMiddleware, dispatch=_for_this_page_only),
        ],
        exception_handlers={ReelfuseError: lambda _, error: PlainTextResponse(str(error), 409)},
    )


async def _for_this_page_only(request: Request, answer: RequestResponseEndpoint) -> Response:
    """Links are refused too: the viewer reads its state, SQL and templates included, from the address."""
    if request.headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
        return PlainTextResponse("Other pages cannot open the map. Paste its address into a new tab.", 403)
    response = await answer(request)
    response.headers.update(HEADERS)
    return response
