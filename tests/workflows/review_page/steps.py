"""What the study holds, and how the tests reach its page and its server."""

import http.client
import json
from urllib.parse import quote, urlsplit

import nibabel as nib
import numpy as np
from scipy.spatial.transform import Rotation

AWKWARD = "=a#1+ &amp;%ü"
COMMENT = '=SUM(1) "so", </script><b>ü'
MAIN, COMMENT_BOX = "#panes figure:first-child", "#comment"
FAINT = np.array([31, 24, 18])  # the voxel at the centre of a second lesion, which fades into the brain
OBLIQUE = nib.affines.from_matvec(
    Rotation.from_euler("xz", [18, 9], degrees=True).as_matrix() @ np.diag([-2, -2, 8]), [70, 100, -50]
)
PIXELS = """((canvas, [red, green, blue]) => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height), found = [];
  for (let i = 0; i < data.length; i += 4)
    if (Math.hypot(data[i] - red, data[i + 1] - green, data[i + 2] - blue) < 70)
      found.push([(i / 4) %% canvas.width / canvas.width, Math.floor(i / 4 / canvas.width) / canvas.height]);
  return found.length ? [0, 1].map((axis) => found.reduce((sum, each) => sum + each[axis], 0) / found.length) : null;
})(document.querySelectorAll("canvas")[%d], %s)"""
HIDE = "void Object.defineProperty(document, 'hidden', { value: true })"  # the page then asks for no news
YELLOW, VIOLET = [240, 228, 66], [229, 143, 255]


def at(address, case):
    return f"{address}#case={quote(case, safe='')}"


def marks(page):
    listed = page.tab.evaluate(
        "[...document.querySelectorAll('#cases li')].map((e) => [e.textContent, e.dataset.mark])"
    )
    return {name: mark for name, mark in listed if mark not in (None, "", "warning")}


def centre_of(page, colour, pane=0):
    """Return where the outline of this colour lies in a pane, as shares of its width and height."""
    return page.shown().tab.evaluate(PIXELS % (pane, colour))


def near(point, right, below):
    return point[0] + right, point[1] + below


def exactly(indices, shape):
    marked = np.zeros(shape, bool)
    marked[tuple(np.transpose(list(indices)))] = True
    return marked


def ask(server, path, body=None, **headers):
    """Return the status and the content. A path with no leading slash follows the token."""
    path = path if path.startswith("/") else urlsplit(server.address).path.replace("review.html", path)
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    headers = {"Content-Type": "application/json"} | {key.replace("_", "-"): value for key, value in headers.items()}
    content = body if body is None or isinstance(body, str) else json.dumps(body)
    connection.request("GET" if body is None else "POST", path, content, headers)
    with connection.getresponse() as response:
        return response.status, response.read()
