# The published size and recipe, for a GPU. With 199 training cases, an epoch sees each about once.
spacing: [1.0, 1.0, 1.0]
window: [128, 128, 128]
virtual_nodes: 32
second_look: false
cavity: false
network_def#widths: [8, 16, 32, 64, 128]
network_def#convolutions: [3, 3, 3, 3, 3]
network_def#stem_stride: 1
network_def#norm: instance
network_def#concatenate_skips: true
network_def#auxiliary_kernel: 3
network_def#heads: 4
network_def#auxiliary_level: 0
network_def#mirror_levels: []
network_def#voxel_graph_levels: []
network_def#identity_start: false
network_def#peer_bias: 0.0

epochs: 1000
steps_per_epoch: 199
val_interval: 50
batch_size: 1
subsets_per_step: 1
num_workers: 4
learning_rate: 0.0002
optimizer#orthogonal: false  # which makes Muon AdamW,
optimizer#weight_decay: 0.0  # and that Adam
schedule#warmup: 0.0
loss#cross_entropy: 0.0
loss#auxiliary: 1.0
loss#fill_in: 0.0
train#trainer#max_gradient_norm: .inf
