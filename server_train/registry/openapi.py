"""The registry's OpenAPI document. Its schemas come from the types that the server validates with."""

from importlib.metadata import version
from typing import Any

import msgspec

from protocol import feed
from protocol.profile import Profile
from protocol.service import Service
from server_train.registry.bodies import LiveUpdates


class Problem(msgspec.Struct):
    error: str


class Health(msgspec.Struct):
    status: str
    version: int  # of the signed metadata
    warning: str | None = None


class Accepted(msgspec.Struct):
    accepted: int


_PROBLEMS = {
    400: "The body is not valid",
    401: "No token, or one that is unknown or revoked",
    403: "The token may not do this",
    404: "There is no such thing",
    409: "The id belongs to another provider",
    413: "The body is too large",
    429: "Too many requests; see Retry-After",
    503: "The registry cannot write or publish",
}


def document() -> dict[str, Any]:
    kinds = (Service, LiveUpdates, feed.Events, Profile, Problem, Health, Accepted)
    found, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    service, live, events, profile, problem, health, accepted = ({"application/json": {"schema": one}} for one in found)
    draft = {**schemas["Service"], "title": "ServiceDraft", "required": [], "additionalProperties": False}

    def operation(summary: str, role: str, answers: dict[int, Any], *refusals: int, body: Any = None) -> dict[str, Any]:
        refusals += (401, 403, 429, 503) * bool(role) + (400, 413) * bool(body)
        responses = {str(code): {"description": _PROBLEMS[code], "content": problem} for code in sorted(refusals)}
        responses |= {
            str(code): {"description": "Done", **({"content": one} if one else {})} for code, one in answers.items()
        }
        return {
            "summary": summary,
            "security": [{role: []}] if role else [],
            "responses": responses,
            **({"requestBody": {"required": True, "content": body}} if body else {}),
        }

    def parameter(name: str) -> dict[str, Any]:
        return {"parameters": [{"name": name, "in": "path", "required": True, "schema": {"type": "string"}}]}

    def static(name: str, summary: str, media: str) -> dict[str, Any]:
        return {**parameter(name), "get": operation(summary, "", {200: {media: {}}}, 404)}

    put = {"application/json": {"schema": draft}}
    paths = {
        f"/{feed.METADATA_PATH}/{{file}}": static("file", "TUF metadata", "application/json"),
        f"/{feed.TARGETS_PATH}/{{file}}": static(
            "file", "A gzipped target; its name may hold a slash", "application/gzip"
        ),
        f"/{feed.SERVICES_PATH}/{{item}}": {
            **parameter("item"),
            "put": operation("Add or replace an SD", "provider", {200: service, 201: service}, 409, body=put),
            "get": operation("Read an SD", "provider", {200: service}, 404, 409),
            "delete": operation("Withdraw an SD", "provider", {204: None}, 404, 409),
        },
        f"/{feed.LIVE_PATH}": {
            "patch": operation("Update live values", "provider", {200: accepted}, 404, 409, body=live)
        },
        f"/{feed.EVENTS_PATH}": {
            "post": operation("Report use", "user", {200: accepted}, body=events),
            "delete": operation("Delete this user's events and profile", "user", {204: None}),
        },
        f"/{feed.PROFILE_PATH}": {"get": operation("Read this user's profile", "user", {200: profile}, 404)},
        "/healthz": {"get": operation("Whether changes reach devices", "", {200: health}, 503)},
        "/openapi.json": {"get": operation("This document", "", {200: {"application/json": {}}})},
    }
    bearer = {"type": "http", "scheme": "bearer"}
    return {
        "openapi": "3.1.0",
        "info": {"title": "ucww-edge registry", "version": version("ucww-edge")},
        "paths": paths,
        "components": {"schemas": schemas, "securitySchemes": {"provider": bearer, "user": bearer}},
    }
