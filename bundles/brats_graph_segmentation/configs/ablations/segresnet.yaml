# MONAI's SegResNet, with the same windows, sequence dropout, loss and schedule. It comes last among the overlays.
network_def: {_target_: SegResNet, init_filters: 8, in_channels: 4, out_channels: 3, norm: batch}
# Like the graph network, it starts from the prior that tumour is rare, which helps in a short run.
network#_requires_: $@network_def.conv_final[-1].conv.bias.data.fill_(-3.0)
