import shutil

from helpers import run, save
from phantoms import phantom, write_phantom


def test_a_rerun_follows_the_patients_dates_and_not_their_file(tmp_path):
    names = ["p1_20240115", "p2_20240115"]
    for name in names:
        write_phantom(tmp_path / "in" / name, 0, ["flair"])
        save(tmp_path / "masks" / f"{name}.nii.gz", phantom(0)["seg"])

    def redone(dates):
        """Name the cases whose records were written anew."""
        records = {name: tmp_path / "out" / name / ".glioma-bundles.json" for name in names}
        before = {name: path.exists() and path.read_bytes() for name, path in records.items()}
        folders = {"dataset_dir": tmp_path / "in", "prediction_dir": tmp_path / "masks", "output_dir": tmp_path / "out"}
        run("graph", "inference", patient_dates=dates, **folders)
        return [name for name, path in records.items() if path.read_bytes() != before[name]]

    (tmp_path / "dates.csv").write_text("patient,surgery_date\np1,2024-02-01\np2,2024-02-01")
    assert redone(tmp_path / "dates.csv") == names
    moved = shutil.move(tmp_path / "dates.csv", tmp_path / "moved.csv")
    moved.write_text("patient,surgery_date\np1,2024-02-02\np2,2024-01-02")
    assert redone(moved) == names[1:]  # only that visit is now on the other side of the surgery


def test_training_takes_dates_and_one_kind_of_outline_beside_full_validation_maps(bundle, tmp_path, capfd):
    for seed, folder in enumerate(("train/p1_20240110", "val/p2_20240110")):
        write_phantom(tmp_path / folder, seed)
    save(tmp_path / "train" / "p1_20240110" / "p1_20240110_seg.nii.gz", (phantom(0)["seg"] > 0).astype("u1"))
    (tmp_path / "dates.csv").write_text("patient,surgery_date\np1,2024-02-01\np2,\np3,")
    folders = {"dataset_dir": tmp_path / "train", "val_dataset_dir": tmp_path / "val", "output_dir": tmp_path / "run"}
    run(bundle, "training", check=True, labels="whole", patient_dates=tmp_path / "dates.csv", **folders)
    printed = "".join(capfd.readouterr())
    assert "p1_20240110_seg.nii.gz (whole)" in printed and "p2_20240110_seg.nii.gz (brats2018)" in printed
    assert "no case belongs to the patient 'p3' (line 4)." in printed
