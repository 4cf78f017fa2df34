"""Finding an input's cases in the output folder by their images, whatever they are called now."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count

from glioma_common.core.case import Case
from glioma_common.core.privacy import name_hash
from glioma_common.core.sequences import in_order
from glioma_common.formats import read_source
from glioma_common.formats.foreground import foreground
from glioma_common.formats.hashes import UNREADABLE, case_hashes, input_hash
from glioma_common.progress import progress
from glioma_common.results.record import RECORD_NAME, CaseRecord
from glioma_common.results.store import ResultStore
from glioma_common.storage.files import content_hash


@dataclass(eq=False)
class Arrival:
    """A case of the input. Its files are read only as far as finding it needs, and only once."""

    case: Case
    _fingerprints: dict[str, str | None] = field(default_factory=dict)

    @cached_property
    def hashes(self) -> dict[str, str]:
        return case_hashes(self.case)

    @cached_property
    def files(self) -> set[str]:
        return {self.hashes[key] for key in self.case.candidates} - {UNREADABLE}

    def fingerprint(self, key: str) -> str | None:
        """Hash the voxels of one of its files, unless that is blank or cannot be read."""
        if key not in self._fingerprints:
            source, self._fingerprints[key] = self.case.files[key], None
            with suppress(Exception):  # reading the case reports it
                if volume := foreground(read_source(source), source.channel, source.channels):
                    self._fingerprints[key] = source.fingerprint or volume.fingerprint()
        return self._fingerprints[key]

    def voxels(self, keys: Iterable[str]) -> set[str]:
        return set(filter(None, map(self.fingerprint, keys)))


def find_in_study(
    arrivals: Sequence[Arrival],
    records: Mapping[str, CaseRecord],
    others: Sequence[Arrival] = (),
    by_place: bool = True,
) -> dict[Arrival, str]:
    """Return the folder that holds each of the ``arrivals`` that the study has already.

    ``others`` are the same input's cases that other jobs do. They keep the folders that have their names and files.
    With ``by_place``, a case that cannot be read matches the stored case that has its name and its input folder.
    """
    by_image, by_series = defaultdict(set), defaultdict(set)
    for name, record in records.items():
        for digest in record.images:
            by_image[digest].add(name)
        for file in record.input_files.values():
            by_series[file.get("series_uid")].add(name)
    found: dict[Arrival, str] = {}
    free, others_by_name = set(records), {each.case.name: each for each in others}

    def match_by(images_of: Callable[[Arrival], set[str]]) -> None:
        candidates = []
        for arrival in progress(
            [each for each in arrivals if free and each not in found], "Finding cases in the study"
        ):
            images = images_of(arrival)
            for name in free & set().union(*map(by_image.__getitem__, images)):
                is_taken = name in others_by_name and others_by_name[name].files & set(records[name].inputs)
                if not is_taken and (rank := _match_rank(arrival, images, name, records[name])):
                    candidates.append((rank, arrival, name))
        for _, arrival, name in sorted(candidates, key=lambda each: (each[0], each[2]), reverse=True):
            if arrival not in found and name in free:
                found[arrival] = name
                free.remove(name)

    def passed_over_series(arrival: Arrival) -> set[str]:
        """The user may have chosen other series of the same exam."""
        return {input_hash(use.series) for use in arrival.case.series if by_series[use.series.uid] & free}

    match_by(lambda arrival: arrival.files)
    match_by(passed_over_series)
    hints = {hint for name in free for hint in (name, records[name].source, records[name].result.get("patient"))}

    def voxels(arrival: Arrival) -> set[str]:
        """A file that was converted or anonymised again has the same voxels. Only a likely case is read in full."""
        case = arrival.case
        is_likely = not hints.isdisjoint((case.name, content_hash(case.folder), case.patient))
        return arrival.voxels(case.candidates if is_likely else in_order(case.sequences, ("t1c", "flair"))[:1])

    match_by(voxels)
    for arrival in (each for each in arrivals if by_place and each not in found and each.case.name in free):
        case, record = arrival.case, records[arrival.case.name]
        if record.source == content_hash(case.folder) and not (record.voxels and arrival.voxels(case.candidates)):
            found[arrival] = case.name  # one of the two cannot be read, so only their place can tell
    return found


def _match_rank(arrival: Arrival, images: Collection[str], name: str, record: CaseRecord) -> tuple | None:
    """Rank a stored case that shares some ``images`` with the arrival, or return ``None`` if it is another case."""
    shared = len(record.images.intersection(images))
    is_whole = shared >= min(len(images), len(record.inputs or record.voxels))
    had_name = name_hash(arrival.case.name) in record.former_name_hashes
    same_place = record.source == content_hash(arrival.case.folder)
    hints = (name == arrival.case.name, same_place, had_name)
    # Where each has images that the other lacks, the shared one may have been copied by mistake.
    return (is_whole, shared, *hints) if is_whole or any(hints) else None


def place_in_study(store: ResultStore, arrivals: Sequence[Arrival], others: Sequence[Arrival], scored: bool) -> None:
    """Give each of the ``arrivals`` its folder's name, and rename the folders of the cases that were renamed.

    If a new case with other images has a stored case's name, it is renamed. In an evaluation, the stored one is.
    """
    find_in_study(arrivals, store.records(), others)  # reads the images, which other jobs should not wait for
    with store.moving_cases():
        records = store.records()
        found = find_in_study(arrivals, records, others)
        moving = {name: each for each, name in found.items() if not _keeps_name(each.case, name, scored)}
        taken = {path.name.casefold() for path in store.path.iterdir()}
        taken |= {each.case.name.casefold() for each in (*arrivals, *others)}
        in_the_way = _folders_in_the_way(store, records, {each.case.name for each in moving.values()})
        staying = {name.casefold(): name for name in records.keys() - moving.keys() | in_the_way}
        if scored:
            for each in (each for each in arrivals if found.get(each) != each.case.name):
                if name := staying.pop(each.case.name.casefold(), None):
                    store[name].rename(_free_name(name, "", taken))
        while blocked := [name for name, each in moving.items() if each.case.name.casefold() in staying]:
            staying |= {name.casefold(): name for name in blocked}
            moving = {name: each for name, each in moving.items() if name not in blocked}
        # Cases may have swapped names, so one whose name is wanted first steps aside.
        wanted = {each.case.name.casefold() for each in moving.values()}
        for name in [name for name in moving if name.casefold() in wanted]:
            store[name].rename(aside := _free_name(name, "", taken))
            moving[aside] = moving.pop(name)
        for name, each in moving.items():
            store[name].rename(each.case.name)
        for each in (each for each in arrivals if each not in moving.values()):
            case = each.case
            if each in found:
                case.name = found[each]
            elif case.name.casefold() in staying:
                case.name = _free_name(case.name, f"{case.date:%Y%m%d}" if case.date else "", taken)


def _folders_in_the_way(store: ResultStore, cases: Collection[str], wanted: Collection[str]) -> set[str]:
    """Return the copies of cases, and what else has a name that is ``wanted`` for a case's folder."""
    names = set()
    for path in (path for path in store.path.iterdir() if path.name not in cases):
        if path.name in wanted and path.is_dir() and all(each.name.startswith(".partial-") for each in path.iterdir()):
            shutil.rmtree(path)  # a run was killed before it had written anything there
        elif path.name in wanted or (path / RECORD_NAME).exists():
            names.add(path.name)
    return names


def _keeps_name(case: Case, stored_name: str, scored: bool) -> bool:
    """A stored name with a date stays, though an export of that visit alone gives a name without it."""
    return stored_name == case.name or (bool(case.series) and stored_name.startswith(f"{case.name}_") and not scored)


def _free_name(name: str, date: str, taken: set[str]) -> str:
    endings = chain([date] if date and date not in name else [], count(2))
    free = next(f"{name}_{ending}" for ending in endings if f"{name}_{ending}".casefold() not in taken)
    taken.add(free.casefold())
    return free
