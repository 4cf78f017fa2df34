import json
import shutil

import highdicom
import nibabel as nib
import numpy as np
import pydicom
import pytest
from glioma_common.cases import find_cases
from glioma_common.core.grid import LPS_TO_RAS, Grid
from glioma_common.core.labels import CAVITY, REGION_LABELS
from glioma_common.core.series import DicomFile
from glioma_common.core.volume import regrid
from glioma_common.formats.dicom.seg import make_seg
from glioma_common.formats.dicom.seg_layout import seg_layout
from glioma_common.formats.dicom.seg_reader import read_seg
from glioma_common.formats.dicom.stack import arrange
from glioma_common.prepare.read import read_exam
from pydicom.sr.codedict import codes
from scipy.spatial.transform import Rotation

from dicom_checks import SEGMENT_LABELS, assert_holds, series_in, spoil
from independent import read_with_dcmqi
from phantom_dicom import PATIENT, as_enhanced, mr_series, write_files

VALUES = np.random.default_rng(0).integers(0, 900, (13, 11, 9)).astype(np.int16)
LABELS = np.zeros(VALUES.shape, np.uint8)
LABELS[2:9, 3:7, 1:8] = np.random.default_rng(1).integers(0, CAVITY + 1, (7, 4, 7))
TURN = nib.affines.from_matvec(Rotation.from_euler("xyz", (17, -8, 5), degrees=True).as_matrix())
OBLIQUE = TURN @ nib.affines.from_matvec(np.diag([-0.9, -1.1, 6.5]), [20, 30, -10])


def slices(**tags):
    return mr_series(VALUES, OBLIQUE, "T2", **tags)


def seg_of(series, path, labels=LABELS):
    make_seg(series.files[0], seg_layout(series), labels, REGION_LABELS, (), False).save_as(path)
    assert_holds(path, labels, arrange(series).grid)
    return pydicom.dcmread(path)


def with_own_groups(file):
    """As Siemens writes it, with the orientation and the pixel size in each frame's groups."""
    shared = file.SharedFunctionalGroupsSequence[0]
    for frame in file.PerFrameFunctionalGroupsSequence:
        frame.update(shared)
    shared.clear()
    return file


def jittered(files):
    for number, file in enumerate(files):
        file.ImageOrientationPatient = [round(value + number % 3 * 1e-6, 6) for value in file.ImageOrientationPatient]
    return files


FORMS = {
    "classic": slices,
    "own groups": lambda: [with_own_groups(as_enhanced(slices()[::-1]))],
    "two echoes": lambda: [as_enhanced(slices(EffectiveEchoTime=12) + slices(EffectiveEchoTime=90))],
    "two files": lambda: [as_enhanced(slices()[:4]), as_enhanced(slices()[4:])],
    "jitter": lambda: jittered(slices()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_frame_refers_to_the_image_that_it_lies_on(tmp_path, form):
    files = FORMS[form]()
    series = series_in(write_files(tmp_path / "in", files))[-1]
    seg, by_uid = seg_of(series, tmp_path / "seg.dcm"), {file.SOPInstanceUID: file for file in files}
    for frame in seg.PerFrameFunctionalGroupsSequence:
        (source,) = frame.DerivationImageSequence[0].SourceImageSequence
        image = by_uid[source.ReferencedSOPInstanceUID]
        assert source.ReferencedSOPClassUID == image.SOPClassUID
        if "NumberOfFrames" in image:
            groups = image.PerFrameFunctionalGroupsSequence[source.ReferencedFrameNumber - 1]
            assert groups.MREchoSequence[0].get("EffectiveEchoTime", 0) == series.echo_ms
            image = groups.PlanePositionSequence[0]
        assert np.allclose(frame.PlanePositionSequence[0].ImagePositionPatient, image.ImagePositionPatient, atol=1e-3)
    (referenced,) = seg.ReferencedSeriesSequence
    assert referenced.SeriesInstanceUID == series.uid
    assert sorted(item.ReferencedSOPInstanceUID for item in referenced.ReferencedInstanceSequence) == sorted(by_uid)


@pytest.mark.parametrize("first_mask", [LABELS, 0 * LABELS])
def test_a_seg_is_made_again_without_the_export(tmp_path, first_mask):
    (series,) = series_in(write_files(tmp_path / "in", slices(PatientSex="F", PatientAge="066Y")))
    first, stored = seg_of(series, tmp_path / "first.dcm", first_mask), json.dumps(seg_layout(series))
    corrected, grid = LABELS[::-1, :, ::-1], arrange(series).grid
    direct = make_seg(series.files[0], seg_layout(series), corrected, REGION_LABELS, (), True)
    direct.save_as(tmp_path / "direct.dcm")
    shutil.rmtree(tmp_path / "in")
    again = make_seg(DicomFile(tmp_path / "first.dcm"), json.loads(stored), corrected, REGION_LABELS, (), True)
    again.save_as(tmp_path / "again.dcm")
    assert_holds(tmp_path / "again.dcm", corrected, grid)
    numbers = read_with_dcmqi(tmp_path / "again.dcm", nib.Nifti1Image(VALUES, grid.affine), tmp_path)
    assert np.array_equal(SEGMENT_LABELS[numbers], corrected)
    differing = {element.keyword for element in direct if element != again[element.tag]}
    assert {word for word in differing if not word.endswith(("Time", "Date")) and "Dimension" not in word} <= {
        "SOPInstanceUID",
        "SeriesInstanceUID",
        "ContributingEquipmentSequence",
    }
    assert {keyword: again[keyword].value for keyword in PATIENT} == PATIENT
    assert (again.StudyDate, again.StudyTime) == ("20240115", "0900") and again.SOPInstanceUID != first.SOPInstanceUID
    assert not any(value in stored for value in (*PATIENT.values(), "rgen"))


@pytest.mark.parametrize(
    "tags, wanted",
    [
        (
            {"PatientSex": "0000", "PatientBirthDate": "00000000", "StudyTime": "9:05:07", "PatientAge": "45"},
            {"PatientSex": "", "PatientBirthDate": "", "StudyTime": "090507", "PatientAge": None},
        ),
        (
            {"PatientSex": "U", "PatientBirthDate": "1950", "StudyDate": "2024-01-15", "AccessionNumber": "7" * 17},
            {"PatientSex": "", "PatientBirthDate": "", "StudyDate": "20240115", "AccessionNumber": ""},
        ),
        (
            {"PatientSex": "Male", "PatientBirthDate": "02.01.1950", "PatientAge": "45Y", "StudyID": "a\tb"},
            {"PatientSex": "M", "PatientBirthDate": "19500102", "PatientAge": "045Y", "StudyID": "a b"},
        ),
        (
            {"SpecificCharacterSet": "ISO_IR 192", "PatientName": "Wang^Ming=王^明", "PatientIdentityRemoved": "YES"},
            {"PatientName": "Wang^Ming=王^明", "PatientIdentityRemoved": "YES"},
        ),
        (
            {"SpecificCharacterSet": None, "PatientName": "Groß^Åsa".encode(), "LossyImageCompression": "01"},
            {"PatientName": "Groß^Åsa", "LossyImageCompression": "01"},
        ),
        ({"SpacingBetweenSlices": "-26", "SliceThickness": "0"}, {}),
        (dict.fromkeys(["StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID", "SOPClassUID"]), {}),
    ],
)
def test_faulty_values_are_repaired_or_left_out(tmp_path, tags, wanted):
    (series,) = series_in(write_files(tmp_path / "in", spoil(slices(), **tags)))
    seg = seg_of(series, tmp_path / "seg.dcm")
    assert {keyword: seg.get(keyword) for keyword in wanted} == wanted
    assert seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SpacingBetweenSlices == pytest.approx(
        6.5, 1e-4
    )


def on_images(file, series):
    """Return the labels of a SEG that was read, on the grid of the series."""
    labels = SEGMENT_LABELS[(file.stored * np.arange(1, file.stored.shape[3] + 1)).sum(axis=3)]
    return regrid(labels, file.grid, arrange(series).grid, np.eye(4), order=0)


def drawn_by_another_tool(files, labels, kind="BINARY"):
    """highdicom, when it is given only the slices that were drawn on, states their distance as the spacing."""
    code, empty = codes.SCT.Neoplasm, dict.fromkeys(["PatientSex", "StudyID", "ReferringPhysicianName"], "")
    segments = [highdicom.seg.SegmentDescription(n, f"Müller {n}", code, code, "MANUAL") for n in range(1, 5)]
    numbers = np.argsort(SEGMENT_LABELS).astype(np.uint8)[labels.T]
    uids = highdicom.UID(), 9, highdicom.UID(), 1
    return highdicom.seg.Segmentation(spoil(files, **empty), numbers, kind, segments, *uids, "a", "b", "c", "d")


def without_geometry(seg):
    del seg.SharedFunctionalGroupsSequence[0].PlaneOrientationSequence
    for frame in seg.PerFrameFunctionalGroupsSequence:
        del frame.PlanePositionSequence


def with_broken_references(seg):
    seg.ReferencedSeriesSequence[0].SeriesInstanceUID = "1.2.3"
    for frame in seg.PerFrameFunctionalGroupsSequence:
        del frame.DerivationImageSequence


def with_faulty_tags(seg):
    spoil([seg], Modality=None, SeriesNumber="ANON", PatientSex="0000", FrameOfReferenceUID="1.2.3")
    seg.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].SliceThickness = 26


@pytest.mark.parametrize(
    "kind, change, has_images",
    [
        *((kind, None, True) for kind in ("BINARY", "FRACTIONAL", "LABELMAP")),
        *(("BINARY", change, True) for change in (without_geometry, with_broken_references, with_faulty_tags)),
        ("BINARY", None, False),
    ],
)
def test_a_seg_drawn_on_every_fourth_slice_stays_on_those(tmp_path, kind, change, has_images):
    files, wanted = slices(SliceThickness=5), np.zeros_like(LABELS)
    wanted[..., ::4] = LABELS[..., 2:5]
    seg = drawn_by_another_tool(files[::4], wanted[..., ::4], kind)
    if change:
        change(seg)
    found = {each.modality: each for each in series_in(write_files(tmp_path, [*files, seg]))}
    file = read_seg(found["SEG"], [found["MR"]] * has_images)
    assert np.array_equal(on_images(file, found["MR"]), wanted)
    assert file.frame_of_reference == found["MR"].frame_of_reference and file.segments[0] == ("… 1", "Neoplasm")
    assert not has_images or file.grid.spacing[2] == pytest.approx(6.5, 1e-4)


def test_a_cases_label_map_is_placed_on_its_series(tmp_path):
    files = slices(SliceThickness=26)  # so that only the series shows the slices' distance
    seg = drawn_by_another_tool(files[::4], LABELS[..., 2:5])
    for segment, name in zip(seg.SegmentSequence, ("necrosis", "oedema", "enhancing", "cavity"), strict=True):
        segment.SegmentLabel = name
    (case,) = find_cases(write_files(tmp_path, [*files, seg]))
    label = read_exam(case, ["t2", "label"])[0].drawn["label"]
    assert label.grid.shares_voxels_with(arrange(case.files["t2"].content).grid)
    assert label.stored.sum() == np.count_nonzero(LABELS[..., 2:5])


def test_a_seg_that_was_resampled_to_thick_slices_keeps_them(tmp_path):
    seg = drawn_by_another_tool(slices(SliceThickness=19.5)[1::3], LABELS[..., 2:5])
    with_broken_references(seg)
    images, drawn = series_in(write_files(tmp_path, [*slices(), seg]))
    assert np.array_equal(on_images(read_seg(drawn, [images]), images), LABELS[..., 2:5].repeat(3, axis=2))


def test_our_seg_of_a_tilted_stack_reads_back(tmp_path):
    tilted = OBLIQUE @ [[1, 0, 0, 0], [0, 1, 1.3, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    (images,) = series_in(write_files(tmp_path, mr_series(VALUES, tilted, "T2")))
    seg_of(images, tmp_path / "seg.dcm")
    images, drawn = series_in(tmp_path)
    for given in ([images], []):
        assert np.array_equal(on_images(read_seg(drawn, given), images), LABELS)


def test_a_real_seg_reads_as_highdicom_reads_it(real_data):
    (path,) = (real_data / "raw" / "dicom" / "ReMIND-022").glob("*.dcm")
    ours, theirs = read_seg(*series_in(path)), highdicom.seg.segread(path).get_volume(combine_segments=True)
    grid = Grid(theirs.spatial_shape, LPS_TO_RAS @ theirs.affine)
    assert ours.grid.shares_voxels_with(grid) and ours.stored.sum() == theirs.array.sum() > 0
    assert np.array_equal(regrid(ours.volume(), ours.grid, grid, np.eye(4), order=0), theirs.array)


@pytest.mark.parametrize(
    "folder", ["siemens-enhanced", *(f"fragments/{name}" for name in ("ge", "hitachi", "philips", "siemens"))]
)
def test_real_series_get_a_seg(real_data, tmp_path, folder):
    (series,) = series_in(real_data / "raw" / "dicom" / folder)
    labels = np.zeros(arrange(series).grid.shape, np.uint8)
    labels[20:33, 20:31, :9] = LABELS[..., : labels.shape[2]]
    seg_of(series, tmp_path / "seg.dcm", labels)
