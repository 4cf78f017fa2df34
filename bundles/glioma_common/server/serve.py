"""Listening, on this machine's loopback address alone."""

import logging
import os
import signal
import socket
import sys
import threading
import webbrowser
from pathlib import Path

import waitress
from glioma_common.errors import InputError
from glioma_common.results.record import is_study
from glioma_common.results.store import ResultStore
from glioma_common.server.app import LARGEST_REQUEST, make_app
from glioma_common.server.guard import Guard
from glioma_common.server.live_study import LiveStudy

HOST = "127.0.0.1"


def serve(folder: Path, port: int, open_browser: bool) -> None:
    """Serve the study until Ctrl+C, and then bring its tables up to date."""
    if not is_study(folder):
        raise InputError(f"{folder} is not an output folder. Give the folder that glioma-bundles segment wrote to.")
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise InputError(f"--port {port} cannot be used: {cause}. Give another port, or 0 for a free one.") from error
    with listener:
        study, guard = LiveStudy(ResultStore(folder)), Guard()
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        server = waitress.create_server(
            make_app(study, guard), sockets=[listener], threads=8, max_request_body_size=LARGEST_REQUEST
        )
        address = f"http://{HOST}:{listener.getsockname()[1]}"
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        sys.setswitchinterval(0.001)  # or requests wait for the thread that writes the tables
        print(f"Review at {address}/{guard.token}/review.html", flush=True)
        print("Every verdict and correction is saved at once. Press Ctrl+C to stop.", flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=[f"{address}/{guard.ticket}"], daemon=True).start()
        server.run()
    study.background.close()
    if study.background.trouble:
        raise InputError(f"Your review is saved, but the tables are out of date. {study.background.trouble}")
    print(f"\nYour review is saved. To see the results, open {folder / 'report.html'}", file=sys.stderr)
