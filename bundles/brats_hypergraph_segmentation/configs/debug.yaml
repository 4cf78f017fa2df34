# A tiny network on coarse voxels, which shows in seconds that a folder and a set-up work.
spacing: [3.0, 3.0, 4.0]
window: [64, 64]
training_view: [64, 64]
network_def#widths: [8, 8, 8, 16, 16]
epochs: 2
steps_per_epoch: 30
val_interval: 1
batch_size: 8
learning_rate: 0.02
num_workers: 0
