"""Finding and opening DICOM files, which are known by their content and may lie in a zip."""

import errno
import hashlib
import io
import re
import warnings
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from glioma_common.core.series import DicomFile
from glioma_common.errors import InputError

MAX_UNPACKED_GB = 50
MAX_FILE_MB = 1000
_HEADER_MB = 16  # room for private tags, overlays and icons
_DEFLATED = b"1.2.840.10008.1.2.1.99"
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")  # how a file begins that has no preamble
_NOT_DICOM = (".nii", ".nii.gz", ".nrrd", ".mha", ".json", ".csv", ".html", ".pt", "dicomdir")

# pydicom and highdicom quote the value that they find fault with, which may be a patient's name.
warnings.filterwarnings("ignore", module=r"(pydicom|highdicom)\b")


def candidate_files(paths: Iterable[Path]) -> Iterator[DicomFile]:
    """Yield the files that could be DICOM, among ``paths`` and in those that are zips. Nothing is unpacked."""
    for path in paths:
        if path.suffix.lower() == ".zip":
            yield from _members(path)
        elif _could_be_dicom(path.name) and path.is_file():
            yield DicomFile(path)


def _could_be_dicom(name: str) -> bool:
    path = PurePosixPath(name)
    return not (name.lower().endswith((*_NOT_DICOM, "/")) or path.name.startswith("._") or "__MACOSX" in path.parts)


def _members(path: Path) -> list[DicomFile]:
    try:
        with ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _could_be_dicom(member.filename)]
    except (BadZipFile, OSError) as error:
        raise InputError(f"{path} is cut off, damaged or not a zip file: {error}.", path) from error
    if any(member.flag_bits & 1 for member in members):
        raise InputError(f"{path} has a password. Unpack it, and give the folder.", path)
    if any(member.filename.lower().endswith(".zip") for member in members) and not _has_a_program(members):
        raise InputError(f"{path} has other zips inside it. Unpack it, and give the folder.", path)
    if (size := sum(member.file_size for member in members) / 1e9) > MAX_UNPACKED_GB:
        raise InputError(
            f"{path} unpacks to {size:.0f} GB, over the limit of {MAX_UNPACKED_GB} GB. Unpack it, and give the folder.",
            path,
        )
    return [DicomFile(path, member.filename) for member in members]


def _has_a_program(members: Iterable[ZipInfo]) -> bool:
    """A PACS puts its viewer beside the images."""
    return any(re.search(r"\.(exe|dll|jar)$|(^|/)(lib|jre)/", member.filename, re.IGNORECASE) for member in members)


class Opener:
    """Opens files, and keeps a zip open between its members, since opening it reads the list of them all."""

    def __init__(self) -> None:
        self._archive: ZipFile | None = None

    def __call__(self, file: DicomFile) -> IO[bytes]:
        _require_within_limit(self.size(file))
        return self._open(file)

    def within_limit(self, file: DicomFile) -> IO[bytes]:
        """Open a file, or only the start of one that is over the limit. That still tells whose it is."""
        if self.size(file) <= MAX_FILE_MB * 1e6:
            return self._open(file)
        with self._open(file) as stream:
            return io.BytesIO(stream.read(_HEADER_MB * 10**6))

    def size(self, file: DicomFile) -> int:
        return file.path.stat().st_size if file.member is None else self._zip(file.path).getinfo(file.member).file_size

    def _open(self, file: DicomFile) -> IO[bytes]:
        return file.path.open("rb") if file.member is None else self._zip(file.path).open(file.member)

    def _zip(self, path: Path) -> ZipFile:
        if self._archive is None or self._archive.filename != str(path):
            self.close()
            self._archive = ZipFile(path)
        return self._archive

    def close(self) -> None:
        if self._archive:
            self._archive.close()
            self._archive = None


def _require_within_limit(size: int) -> None:
    if size > MAX_FILE_MB * 1e6:
        raise OSError(errno.EFBIG, f"it is over the limit of {MAX_FILE_MB:,} MB for one file")


def oversize(size: int, frames: float, pixels: float) -> str:
    """Say what is wrong, if a file of ``size`` bytes is too large for any image, or for its frames and pixels."""
    if size > MAX_FILE_MB * 1e6:
        return f"has a file of {size / 1e6:,.0f} MB, over the limit of {MAX_FILE_MB:,} MB"
    if pixels and size > (limit := _HEADER_MB * 1e6 + frames * (8 * pixels + 2**16)):
        return f"has a file of {size / 1e6:,.0f} MB, over the limit of {limit / 1e6:,.0f} MB for its image size"
    return ""


def inflated_size(stream: IO[bytes]) -> int:
    """Return the size that a file in DICOM's deflated form has in memory, or 0. pydicom inflates all of it at once."""
    start, size = stream.read(1024), 0
    if _DEFLATED in start:
        stream.seek(144 + int.from_bytes(start[140:144], "little"))  # where the meta information ends
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        while not inflater.eof and (chunk := stream.read(2**14)):
            _require_within_limit(size := size + len(inflater.decompress(chunk)))
    stream.seek(0)
    return size


def starts_as_dicom(stream: IO[bytes]) -> bool:
    start = stream.read(132)
    stream.seek(0)
    return start[128:] == b"DICM" or start[:2] in _FIRST_GROUPS


def files_hash(files: Iterable[DicomFile]) -> str:
    """Hash the files' bytes, whatever their names and their order."""
    digests = []
    with closing(Opener()) as open_file:
        for file in files:
            with open_file(file) as stream:
                digests.append(hashlib.file_digest(stream, "sha256").digest())  # type: ignore[call-overload]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def cause_of(error: Exception) -> str:
    """Say why a file could not be read, without its path."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return "the zip is damaged" if isinstance(error, BadZipFile | zlib.error) else " ".join(str(error).split())[:200]
