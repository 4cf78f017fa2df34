"""``glioma-bundles review``: the review page, served from the study folder to this computer only."""
