"""The server's routes."""

from pathlib import Path
from typing import Any
from urllib.parse import unquote

from flask import Blueprint, Flask, Response, abort, redirect, request, send_file
from glioma_common.errors import DiskFullError, InputError
from glioma_common.report.view import mask_runs
from glioma_common.results.case_folder import VIEW_NAME
from glioma_common.server.bodies import part_of, runs_in, verdict_in
from glioma_common.server.guard import Guard
from glioma_common.server.live_study import LiveStudy
from glioma_common.server.masks import ConflictError
from werkzeug.exceptions import HTTPException
from werkzeug.security import safe_join

LARGEST_REQUEST = 16 * 2**20  # bytes, which hold an edit of some 600,000 runs of voxels
_LINKED_FROM_THE_REPORT = (".html", ".jpg", ".csv", ".xlsx", ".md", ".json")


def make_app(study: LiveStudy, guard: Guard) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = LARGEST_REQUEST
    guard.protect(app)
    for kind in (HTTPException, InputError, OSError):
        app.register_error_handler(kind, _explain)
    routes = Blueprint("review", __name__, url_prefix=f"/{guard.token}")

    @routes.get("/")
    def start() -> Any:
        return redirect("review.html")

    @routes.get("/review.html")
    def page() -> bytes:
        return study.page().encode(errors="backslashreplace")

    @routes.get("/api/view")
    def view() -> Response:
        path = study.store[study.known_case(_asked_case())].path / VIEW_NAME
        if not path.exists():
            with study.store.changing_cases():  # wait, in case the file is being replaced
                pass
        return Response(_inside(study.store.path, path).read_bytes(), mimetype="text/javascript")

    @routes.get("/api/mask")
    def mask() -> dict[str, Any]:
        live = study.mask(name := study.known_case(_asked_case()))
        return {
            "version": live.version,
            "mask": mask_runs(live.labels, live.scan.grid),
            "model": None if live.model is None else mask_runs(live.model, live.scan.grid),
            "view": study.store[name].record.files.get(VIEW_NAME),  # shows whether the page's images are still valid
        }

    @routes.get("/api/news")
    def news() -> dict[str, Any]:
        return study.news(_asked_case(), request.args.get("since", 0, type=int))

    @routes.post("/api/verdicts")
    def verdicts() -> dict[str, Any]:
        study.known_case(part_of(request.json, "case", str))
        study.add_verdict(verdict_in(request.json), part_of(request.json, "replaces", str, ""))
        return {}

    @routes.post("/api/edits")
    def edits() -> dict[str, Any]:
        body = request.json
        name, version = study.known_case(part_of(body, "case", str)), part_of(body, "version", str)
        return {"version": study.edit(name, version, runs_in(body), part_of(body, "keeps_copy", bool, False))}

    @routes.get("/<path:name>")
    def file(name: str) -> Response:
        path = safe_join(str(study.store.path), name)
        if not path or "\0" in name or Path(name).suffix not in _LINKED_FROM_THE_REPORT:
            abort(404)
        return send_file(_inside(study.store.path, Path(path)))

    app.register_blueprint(routes)
    return app


def _asked_case() -> str:
    """The name comes percent-encoded once more, since a folder's name need not be UTF-8."""
    return unquote(request.args.get("case", ""), errors="surrogateescape")


def _inside(folder: Path, path: Path) -> Path:
    """Refuse a path that leads outside the folder, also through a symbolic link."""
    target = path.resolve()
    if not (target.is_relative_to(folder.resolve()) and target.is_file()):
        abort(404)
    return target


def _explain(error: Exception) -> tuple[dict[str, str] | str, int, dict[str, str]]:
    """With a status of 500 or more, the page keeps its change and sends it again."""
    if isinstance(error, HTTPException):
        message, status = error.description or error.name, error.code or 500
    elif isinstance(error, DiskFullError):
        message, status = "The disk is full. Free some space, and keep this page open.", 507
    elif isinstance(error, OSError):
        message, status = f"{error}. If that file is open in another program, close it.", 503
    else:
        message, status = str(error), 409 if isinstance(error, ConflictError) else 400
    if "/api/" in request.path:
        return {"message": message}, status, {}
    return message, status, {"Content-Type": "text/plain; charset=utf-8"}
