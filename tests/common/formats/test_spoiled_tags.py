"""Exports that have been through an anonymiser, or a program that does not keep to the standard."""

import random
import tracemalloc
import zipfile

import nibabel as nib
import numpy as np
import pydicom
import pytest
from glioma_common.cases import find_cases
from glioma_common.core.labels import REGION_LABELS
from glioma_common.errors import InputError
from glioma_common.formats.dicom import files as dicom_files
from glioma_common.formats.dicom.pixels import read_series
from glioma_common.formats.dicom.seg import make_seg
from glioma_common.formats.dicom.seg_layout import seg_layout
from glioma_common.formats.hashes import UNREADABLE, input_hash
from glioma_common.formats.nifti import from_array, read_nifti
from pydicom.uid import DeflatedExplicitVRLittleEndian, generate_uid

from dicom_checks import assert_holds, series_in, spoil
from helpers import refused
from phantom_dicom import as_enhanced, mr_series, write_files
from spoiled_exams import ALWAYS_NEEDED, spoil_at_random

AFFINE = nib.affines.from_matvec(np.diag([-9.5, -11, 12.5]), [20, 30, -10])
INSIDE = np.random.default_rng(0).integers(100, 900, (2, 10, 8, 9))
IMAGES = dict(zip(("flair", "t2"), np.pad(INSIDE, [(0, 0), (1, 1), (1, 1), (0, 0)]), strict=True))
TIMINGS = {
    "flair": {"RepetitionTime": 9000, "EchoTime": 110, "InversionTime": 2500},
    "t2": {"RepetitionTime": 5000, "EchoTime": 98},
}


def exam(**tags):
    return {
        role: mr_series(IMAGES[role], AFFINE, role, number, **TIMINGS[role], **tags)
        for number, role in enumerate(IMAGES, start=1)
    }


def case_of(folder, series):
    (case,) = find_cases(write_files(folder, [file for files in series.values() for file in files]))
    return case


def is_intact(case, role):
    if role not in case.files:
        return False
    found, wanted = read_series(case.files[role].content), from_array(IMAGES[role].astype(np.int16), AFFINE, None)
    return found.grid.coincides(wanted.grid) and np.array_equal(found.values(), wanted.values())


@pytest.mark.parametrize("which", [slice(None), slice(0, 1), slice(3, 7)], ids=["all", "first", "half"])
@pytest.mark.parametrize(
    "tags",
    [
        {"ContrastBolusVolume": "10 ml", "SeriesNumber": "ANON", "EchoTime": "NaN", "RescaleSlope": "one"},
        {"ContrastBolusVolume": "7,5", "RepetitionTime": "9000,0", "PixelSpacing": "11,0\\9,5"},
        {"Modality": None, "PhotometricInterpretation": None, "NumberOfFrames": "ANON", "PatientID": None},
        {"PatientID": "Anonymous", "PatientName": "ANON", "PatientBirthDate": "00000000", "SeriesDescription": None},
        {"Modality": "ANON", "SOPClassUID": None, "SeriesInstanceUID": None, "StudyInstanceUID": None},
    ],
)
def test_a_tag_that_cannot_be_read_costs_no_series(tmp_path, tags, which):
    series = exam()
    spoil(series["flair"][which], **tags)
    case = case_of(tmp_path, series)
    assert case.name == "P1" and len(case.series) == 2 and not case.findings
    assert is_intact(case, "flair") and is_intact(case, "t2")


def test_a_decimal_comma_is_read_and_a_note_names_the_unreadable_tags(tmp_path):
    files = spoil(exam()["flair"], RepetitionTime="9000,5", ContrastBolusVolume="10 ml", SeriesNumber="ANON")
    (series,) = series_in(write_files(tmp_path, files))
    (note,) = read_series(series).findings
    assert (series.repetition_ms, series.has_contrast_tag) == (9000.5, False)
    assert note.severity == "note" and note.message.endswith("ContrastBolusVolume, SeriesNumber.")


def test_a_series_that_only_a_faulty_tag_could_identify_gets_a_finding(tmp_path):
    series = exam()
    spoil(series["t2"], SeriesDescription=None, EchoTime="98 ms")
    (finding,) = case_of(tmp_path, series).findings
    assert finding.code == "series_left_out" and "EchoTime cannot be read" in finding.message


def test_a_lost_slope_among_differing_ones_is_a_warning(tmp_path):
    files = exam()["t2"]
    for number, file in enumerate(files):
        spoil([file], RescaleSlope=str(number or "ANON"))
    (finding,) = read_series(*series_in(write_files(tmp_path, files))).findings
    assert finding.severity == "warning" and "RescaleSlope" in finding.message


@pytest.mark.parametrize(
    "keyword, value, count",
    [
        ("ImagePositionPatient", "ANON", 1),
        ("ImagePositionPatient", None, 9),
        ("ImagePositionPatient", "0\\0\\0", 9),
        ("ImageOrientationPatient", "0\\0\\0\\0\\0\\0", 9),
        ("PixelSpacing", "0\\0", 9),
        ("Rows", None, 9),
    ],
)
def test_broken_geometry_costs_its_series_with_a_finding_that_names_the_tag(tmp_path, keyword, value, count):
    series = exam()
    spoil(series["flair"][:count], **{keyword: value})
    case = case_of(tmp_path, series)
    (finding,) = case.findings
    assert case.sequences == ("t2",) and finding.code == "series_left_out" and keyword in finding.message


@pytest.mark.parametrize("also", [[], ["StudyInstanceUID", "FrameOfReferenceUID"], ["SeriesNumber"]])
def test_a_new_series_uid_for_each_slice(tmp_path, also):
    series = exam()
    for number, file in enumerate(series["flair"] + series["t2"]):
        for keyword in ("SeriesInstanceUID", *also):
            setattr(file, keyword, generate_uid() if keyword.endswith("UID") else number + 1)
    joined = series_in(write_files(tmp_path, series["flair"] + series["t2"]))
    assert sorted((each.description, len(each.frames)) for each in joined) == [("flair", 9), ("t2", 9)]
    for each in joined:
        assert np.array_equal(read_series(each).values(), IMAGES[each.description][::-1, ::-1])
    seg = make_seg(each.files[0], seg_layout(each), np.ones(IMAGES["t2"].shape, np.uint8), REGION_LABELS, (), False)
    uids = {file.SeriesInstanceUID for file in series[each.description]}
    assert {item.SeriesInstanceUID for item in seg.ReferencedSeriesSequence} == uids


def test_series_that_nothing_tells_apart_are_never_mixed(tmp_path):
    files = [file for values in IMAGES.values() for file in mr_series(values, AFFINE, "T1")]
    for file in files:
        file.SeriesInstanceUID = generate_uid()
    with refused("two different images"):
        read_series(*series_in(write_files(tmp_path, files)))


def test_a_localiser_inside_a_series_stays_apart(tmp_path):
    files = exam()["t2"]
    scout = mr_series(IMAGES["t2"], AFFINE[:, [0, 2, 1, 3]], "t2", 2, **TIMINGS["t2"])[:1]
    assert sorted(len(each.frames) for each in series_in(write_files(tmp_path, files + scout))) == [1, 9]


@pytest.mark.parametrize("placeholder", [None, "ANON", "0.0.0"])
def test_visits_without_any_uid_stay_apart(tmp_path, placeholder):
    uids = dict.fromkeys(["StudyInstanceUID", "SeriesInstanceUID", "FrameOfReferenceUID"], placeholder)
    uids["SeriesNumber"] = None
    for day in ("20240115", "20240601"):
        for files in exam(StudyDate=day).values():
            write_files(tmp_path, spoil(files, **uids))
    cases = find_cases(tmp_path)
    assert [case.name for case in cases] == ["P1_20240115", "P1_20240601"]
    assert all(is_intact(case, role) for case in cases for role in IMAGES)
    assert len({use.series.uid for case in cases for use in case.series}) == 4


def test_an_enhanced_file_needs_no_modality(tmp_path):
    (series,) = series_in(write_files(tmp_path, spoil([as_enhanced(exam()["t2"])], Modality=None)))
    assert (series.modality, len(series.frames)) == ("MR", 9)


def test_a_file_of_no_known_kind_says_so(tmp_path):
    files = spoil(mr_series(IMAGES["t2"], AFFINE, "T2"), Modality=None, SOPClassUID="1.2.3")
    with refused("Modality and SOPClassUID cannot be read"):
        find_cases(write_files(tmp_path, files))


@pytest.mark.parametrize("pixels_too", [True, False])
def test_monochrome1_of_a_real_head_has_dark_air(real_data, tmp_path, pixels_too):
    paths = (real_data / "raw" / "dicom" / "ReMIND-022" / "3DAXT2SPACE_MRI").iterdir()
    files = sorted(map(pydicom.dcmread, paths), key=lambda file: file.ImagePositionPatient[2])[::20]
    wanted = read_series(*series_in(write_files(tmp_path / "usual", files))).values()
    for file in files:
        file.set_pixel_data(4095 - file.pixel_array if pixels_too else file.pixel_array, "MONOCHROME1", 16)
    found = read_series(*series_in(write_files(tmp_path / "inverted", files))).values()
    assert np.array_equal(found, wanted - pixels_too * wanted.min())


@pytest.mark.parametrize("seed", [*range(30), 51, 143, 206, 207])
def test_spoiled_tags_give_the_same_images_and_a_valid_seg_or_a_finding_that_names_one(tmp_path, seed):
    series = exam()
    spoiled = spoil_at_random(list(series.values()), random.Random(seed))
    case = case_of(tmp_path / "in", series)
    said = [*map(str, case.findings), *case.problems.values()]
    for role in IMAGES:
        try:
            if is_intact(case, role):
                images, labels = case.files[role].content, (IMAGES[role] % 5).astype(np.uint8)
                seg = make_seg(images.files[0], seg_layout(images), labels, REGION_LABELS, (), False)
                seg.save_as(tmp_path / "seg.dcm")
                assert_holds(tmp_path / "seg.dcm", labels, read_series(images).file_grid)
                continue
        except InputError as error:
            said.append(str(error))
        assert any(keyword in " ".join(said).replace(" ", "") for keyword in spoiled & ALWAYS_NEEDED), (spoiled, said)


def test_a_huge_file_costs_its_series_and_is_never_read(tmp_path):
    series = exam()
    (padded,) = write_files(tmp_path, [series["flair"].pop()]).iterdir()
    with padded.open("ab") as stream:
        stream.truncate(1100 * 10**6)
    tracemalloc.start()
    case = case_of(tmp_path, series)
    hashes = {use.role: input_hash(use.series) for use in case.series}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "1,100 MB, over the limit of 1,000 MB" in case.findings[0].message and is_intact(case, "t2")
    assert hashes[None] == UNREADABLE and peak < 100e6


@pytest.mark.parametrize("is_deflated", [False, True])
def test_a_zipped_slice_far_larger_than_its_pixels_costs_only_its_series(tmp_path, monkeypatch, caplog, is_deflated):
    series = exam()
    series["flair"][4].DataSetTrailingPadding = bytes(20 * 10**6)
    if is_deflated:
        series["flair"][4].file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    with zipfile.ZipFile(tmp_path / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for path in write_files(tmp_path / "files", series["flair"] + series["t2"]).iterdir():
            archive.write(path, path.name)
    (case,) = find_cases(tmp_path / "export.zip")
    assert "20 MB, over the limit of 16 MB" in case.findings[0].message and case.sequences == ("t2",)
    monkeypatch.setattr(dicom_files, "MAX_FILE_MB", 18)
    (case,) = find_cases(tmp_path / "export.zip")
    assert "over the limit of 18 MB" in case.findings[0].message + caplog.text and case.sequences == ("t2",)


def test_a_nifti_header_of_gigabytes_is_refused(tmp_path):
    header = nib.Nifti1Image(IMAGES["t2"].astype(np.int16), AFFINE).header
    header["vox_offset"] = 2e9
    (tmp_path / "t2.nii").write_bytes(header.binaryblock + b"\1" + bytes(999))
    with refused("t2.nii", "header of 2,000 MB"):
        read_nifti(tmp_path / "t2.nii")
