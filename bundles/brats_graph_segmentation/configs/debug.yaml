# A tiny network on coarse voxels, which shows in seconds that a folder and a set-up work.
spacing: [4.0, 4.0, 4.0]
window: [32, 32, 32]
virtual_nodes: 4
cavity: false
network_def#widths: [8, 8, 16]
network_def#convolutions: [1, 1, 1]
epochs: 3
steps_per_epoch: 40
val_interval: 1
learning_rate: 0.02
num_workers: 0
network_def#mirror_levels: [1]
network_def#voxel_graph_levels: [1]
network_def#auxiliary_level: 0
