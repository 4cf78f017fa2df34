"""DICOM images and segmentations in, and segmentations out."""
