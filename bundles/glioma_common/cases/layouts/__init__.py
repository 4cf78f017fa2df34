"""The ways in which data sets lay out their NIfTI, NRRD and MHA files."""
