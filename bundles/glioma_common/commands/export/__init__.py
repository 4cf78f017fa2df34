"""Packing a bundle, so that it needs only public packages."""
