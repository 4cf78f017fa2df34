"""Packing a bundle, so that it needs only public packages."""

from glioma_common.commands.export.pack import export_bundles

__all__ = ["export_bundles"]
