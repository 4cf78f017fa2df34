"""Access control. The pages show patients' images, and any site that is open in a browser can send requests here."""

import re
import secrets

from flask import Flask, Response, abort, redirect, request
from werkzeug.wrappers import Response as BareResponse

_THIS_MACHINE = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?")  # an SSH tunnel may have another port
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'self' data: blob: 'unsafe-inline'; frame-ancestors 'none'; form-action 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Every address starts with the ``token``, so that relative links keep it and no cookie is needed.

    The ``ticket`` leads to the page once. It is for starting the browser, whose command line other users can read.
    """

    def __init__(self) -> None:
        self.token, self.ticket = secrets.token_hex(20), secrets.token_hex(20)
        self._is_ticket_used = False

    def protect(self, app: Flask) -> None:
        app.before_request(self._check)
        app.after_request(_add_headers)

    def _check(self) -> BareResponse | None:
        host = request.headers.get("Host", "")
        if not _THIS_MACHINE.fullmatch(host.lower()):
            abort(403, "This server can be opened only as 127.0.0.1 or localhost.")
        if request.headers.get("Origin", f"http://{host}") != f"http://{host}":
            abort(403, "This server accepts requests only from its own pages.")
        given = request.path.split("/")[1].encode(errors="replace")
        if not self._is_ticket_used and secrets.compare_digest(given, self.ticket.encode()):
            self._is_ticket_used = True
            return redirect(f"/{self.token}/review.html")
        if not secrets.compare_digest(given, self.token.encode()):
            abort(403, "Open the complete address that glioma-bundles review printed. It changes at each start.")
        return None


def _add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
