# MONAI's SegResNet, with the same windows, sequence dropout, loss and schedule. It comes last among the overlays.
network_def:
  _target_: glioma_graph.baseline.SegResNetBaseline
  window: "@window"
  filters: 8
