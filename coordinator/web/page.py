"""The operator's page, the metrics and the health check. The page has no script and loads nothing from elsewhere."""

import secrets
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import parse_qsl

from jinja2 import Environment, PackageLoader
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from coordinator.fleet import Fleet
from coordinator.overview import overview
from coordinator.pulse import Pulse
from coordinator.releases import actions
from coordinator.store.damage import blaming_damage
from coordinator.web import views
from coordinator.web.login import Session, Sessions
from coordinator.web.metrics import metrics_text
from coordinator.web.server import small_body, unavailable
from stoker.clock import Clock
from stoker.errors import InputError
from stoker.forecasts import FORECASTS

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}

Handler = Callable[[Request, Session, dict[str, str]], Response]


class _Page:
    def __init__(self, fleet: Fleet, clock: Clock, pulse: Pulse) -> None:
        self._fleet, self._clock, self._pulse = fleet, clock, pulse
        self._sessions = Sessions(fleet.folder, fleet.config.fleet)
        self._templates = Environment(loader=PackageLoader("coordinator.web"), autoescape=True, trim_blocks=True)
        self._templates.globals["forecasts"] = list(FORECASTS)
        self._templates.filters["when"] = lambda s: f"{datetime.fromtimestamp(s, UTC):%Y-%m-%d %H:%M}" if s else "never"

    def _render(self, template: str, session: Session | None, status: int = 200, **values: Any) -> Response:
        shared = {"session": session, "fleet": self._fleet.config.fleet, "checks": self._pulse.checks()}
        return HTMLResponse(self._templates.get_template(f"{template}.html").render(shared | values), status, _HEADERS)

    def private(self, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        async def guarded(request: Request) -> Response:
            if not (session := self._sessions.find(request)):
                return RedirectResponse("/login", 303)
            form = await _form(request)
            token = form.get("token", "").encode()
            if request.method == "POST" and not secrets.compare_digest(token, session.form_token.encode()):
                return self._render("message", session, 403, message="The form is out of date. Go back and reload.")
            try:
                with blaming_damage(self._fleet.store):
                    return handler(request, session, form)
            except InputError as error:
                return self._render("message", session, 400, message=str(error))
            except OSError as error:
                return self._render("message", session, 503, message=str(error))

        return guarded

    async def log_in(self, request: Request) -> Response:
        if request.method != "POST":
            return self._render("login", None)
        password = (await _form(request)).get("password", "")
        if self._sessions.throttled:
            return self._render("login", None, 429, error="Too many attempts. Wait a few seconds.")
        if not (key := self._sessions.attempt(password)):
            return self._render("login", None, 401, error="That is not the password.")
        response, secure = RedirectResponse("/", 303), request.url.scheme == "https"
        response.set_cookie(self._sessions.cookie, key, httponly=True, samesite="strict", secure=secure)
        return response

    def log_out(self, request: Request, session: Session, form: dict[str, str]) -> Response:
        self._sessions.end(request)
        return RedirectResponse("/login", 303)

    def fleet(self, request: Request, session: Session, form: dict[str, str]) -> Response:
        search = request.query_params.get("q", "").strip().lower()
        return self._render("fleet", session, **views.fleet_view(self._fleet, self._clock.time(), search))

    def part(self, request: Request, session: Session, form: dict[str, str]) -> Response:
        kind, name = request.url.path.split("/")[1], request.path_params["name"]
        view = views.group_view if kind == "group" else views.device_view
        if not (values := view(self._fleet, self._clock.time(), name)):
            return self._render("message", session, 404, message=f"There is no {kind} named {name}.")
        return self._render(kind, session, **values)

    def pause(self, request: Request, session: Session, form: dict[str, str]) -> Response:
        actions.pause(self._fleet, form.get("model"), form.get("paused") == "yes")
        return RedirectResponse("/", 303)

    def roll_back(self, request: Request, session: Session, form: dict[str, str]) -> Response:
        version = actions.parse_version(form.get("version", ""))
        if not form.get("sure"):
            return self._render("confirm", session, model=form.get("model", ""), version=version)
        actions.roll_back(self._fleet, form.get("model"), version)
        return RedirectResponse("/", 303)

    async def health(self, request: Request) -> Response:
        checks = self._pulse.checks()
        return JSONResponse(checks, 200 if all(checks.values()) else 503)

    async def metrics(self, request: Request) -> Response:
        if not self._sessions.may_scrape(request):
            return PlainTextResponse("Send the token in keys/metrics-token.", 401, {"WWW-Authenticate": "Bearer"})
        with blaming_damage(self._fleet.store):
            text = metrics_text(overview(self._fleet, self._clock.time()), all(self._pulse.checks().values()))
        return Response(text, media_type=CONTENT_TYPE_LATEST)


async def _form(request: Request) -> dict[str, str]:
    return dict(parse_qsl((await small_body(request)).decode(errors="replace")))


def page_app(fleet: Fleet, clock: Clock, pulse: Pulse) -> Starlette:
    page = _Page(fleet, clock, pulse)
    return Starlette(
        routes=[
            Route("/", page.private(page.fleet)),
            Route("/group/{name}", page.private(page.part)),
            Route("/device/{name}", page.private(page.part)),
            Route("/pause", page.private(page.pause), methods=["POST"]),
            Route("/rollback", page.private(page.roll_back), methods=["POST"]),
            Route("/logout", page.private(page.log_out), methods=["POST"]),
            Route("/login", page.log_in, methods=["GET", "POST"]),
            Route("/health", page.health),
            Route("/metrics", page.metrics),
        ],
        exception_handlers={OSError: unavailable},
    )
