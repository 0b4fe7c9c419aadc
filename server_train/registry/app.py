"""The registry's HTTP interface."""

from http import HTTPStatus
from pathlib import Path

import flask
import msgspec
from flask import Response, request
from werkzeug.exceptions import HTTPException
from werkzeug.routing import PathConverter

import edge_runtime
from protocol import feed, limits
from protocol.errors import StoreError
from server_train.registry import bodies, openapi
from server_train.registry.people import Role
from server_train.registry.rates import Rates
from server_train.registry.refusal import Refusal
from server_train.registry.releaser import Releaser
from server_train.registry.repository import Repository

PAGE = Path(edge_runtime.__file__).with_name("web") / "dist"
NO_PAGE = "The handset page is not built. With Node.js installed, run `make web` in the checkout, then install again."
_YEAR_S = 365 * 86400


class _Id(PathConverter):
    regex, part_isolating = ".+", False  # an id may start with a slash, too


def _json(value: object, status: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(value), status, mimetype="application/json")


def create_app(repository: Repository, releaser: Releaser, rate: float = limits.REQUESTS_PER_SECOND) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = limits.BODY_BYTES
    app.url_map.merge_slashes, app.url_map.converters["id"] = False, _Id
    services, people, rates = repository.services, repository.people, Rates(rate)

    def caller(role: Role) -> str:
        given = request.authorization
        found = people.holder(given.token) if given and given.type == "bearer" and given.token else None
        if not rates.allows(found.id if found else f"address {request.remote_addr}"):
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, f"Over {rate:g} requests a second. Wait, and try again.")
        if found is None:
            raise Refusal(
                HTTPStatus.UNAUTHORIZED, f"This needs a {role}'s valid token, as `Authorization: Bearer TOKEN`."
            )
        if found.role != role:
            raise Refusal(HTTPStatus.FORBIDDEN, f"This needs a {role}'s token, not a {found.role}'s.")
        return found.name

    @app.get(f"/{feed.METADATA_PATH}/<name>")
    def metadata(name: str) -> Response:
        return flask.send_from_directory(repository.public / feed.METADATA_PATH, name, conditional=False, etag=False)

    @app.get(f"/{feed.TARGETS_PATH}/<path:name>")
    def target(name: str) -> Response:
        folder = repository.public / feed.TARGETS_PATH
        return flask.send_from_directory(folder, name, mimetype="application/gzip", max_age=_YEAR_S)

    @app.put(f"/{feed.SERVICES_PATH}/<id:item>")
    def put_service(item: str) -> Response:
        provider = caller("provider")
        service = bodies.service_of(request.get_data(), item, services.owners(item, provider))
        new = services.put([service], provider)
        releaser.wake()
        return _json(service, HTTPStatus.CREATED if new else HTTPStatus.OK)

    @app.get(f"/{feed.SERVICES_PATH}/<id:item>")
    def get_service(item: str) -> Response:
        return _json(services.get(item, caller("provider")))

    @app.delete(f"/{feed.SERVICES_PATH}/<id:item>")
    def withdraw_service(item: str) -> Response:
        services.withdraw([item], caller("provider"))
        releaser.wake()
        return Response(status=HTTPStatus.NO_CONTENT)

    @app.patch(f"/{feed.LIVE_PATH}")
    def update_live() -> Response:
        provider = caller("provider")
        services.update_live(updates := bodies.readings_of(request.get_data()), provider)
        releaser.wake()
        return _json(openapi.Accepted(sum(map(len, updates.values()))))

    @app.post(f"/{feed.EVENTS_PATH}")
    def add_events() -> Response:
        user = caller("user")
        sent: feed.Events = bodies.decoded(request.get_data(), feed.Events)
        return _json(openapi.Accepted(people.add_events(user, sent.events)))

    @app.delete(f"/{feed.EVENTS_PATH}")
    def erase_events() -> Response:
        people.erase(caller("user"))
        return Response(status=HTTPStatus.NO_CONTENT)

    @app.get(f"/{feed.PROFILE_PATH}")
    def profile() -> Response:
        found = people.profile(caller("user"))
        if found is None:
            raise Refusal(HTTPStatus.NOT_FOUND, "This user has no profile for the published model.")
        return _json(msgspec.Raw(found))

    @app.get("/healthz")
    def health() -> Response:
        if releaser.failing:
            raise Refusal(
                HTTPStatus.SERVICE_UNAVAILABLE, "Changes are not reaching devices. The server's log says why."
            )
        return _json(openapi.Health("ok", repository.published().version, releaser.warning))

    @app.get("/openapi.json")
    def specification() -> Response:
        return _json(openapi.document())

    @app.get("/", defaults={"name": "index.html"})
    @app.get("/<path:name>")
    def page(name: str) -> Response:
        if name == "index.html" and not (PAGE / name).exists():
            return Response(NO_PAGE, HTTPStatus.NOT_FOUND, mimetype="text/plain")
        return flask.send_from_directory(PAGE, name)

    @app.errorhandler(Refusal)
    @app.errorhandler(StoreError)
    @app.errorhandler(HTTPException)
    def refuse(error: Exception) -> Response:
        if isinstance(error, Refusal):
            status, message = int(error.status), str(error)
        elif isinstance(error, HTTPException):
            status, message = error.code or 500, f"{error.name}."
        else:
            app.logger.error("%s", error)
            status, message = 503, "The registry cannot use its database. Nothing was changed."
        answer = _json(openapi.Problem(message), status)
        answer.headers.update({401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(status, {}))
        return answer

    @app.after_request
    def harden(answer: Response) -> Response:
        answer.headers["X-Content-Type-Options"] = "nosniff"
        answer.headers.setdefault("Cache-Control", "no-store")
        return answer

    return app
