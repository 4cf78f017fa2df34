import sys
from dataclasses import asdict

from glioma_common.commands.read_ahead import first_headers, reading_headers_meanwhile
from glioma_common.formats.dicom import headers
from glioma_common.formats.dicom.files import candidate_files

from phantom_dicom import mr_series, write_files
from phantoms import AFFINE, phantom


def test_headers_that_were_read_ahead_give_the_same_series(tmp_path, monkeypatch, caplog):
    write_files(tmp_path, mr_series(phantom(0)["flair"][..., :6], AFFINE, "Ax FLAIR", PatientID="P"))
    (tmp_path / "cut off").write_bytes(bytes(128) + b"DICM")
    files = list(candidate_files(sorted(tmp_path.rglob("*"))))
    (plain,) = headers.sort_into_series(files)
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "monai")
        patch.setattr("glioma_common.commands.read_ahead.SECONDS", 600)
        with reading_headers_meanwhile(tmp_path):
            pass
    assert len(headers.READ_AHEAD) == 6
    (ahead,) = headers.sort_into_series(files)
    assert asdict(ahead) == asdict(plain) and not headers.READ_AHEAD
    assert caplog.text.count("cut off (") == 2
    assert first_headers(tmp_path, seconds=0) == {}
