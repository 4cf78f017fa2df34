# The published size and recipe, for a GPU. An epoch here is 1,000 steps, not a pass over the slices.
# As published, replayed slices serve TAC alone. Add --supervised_replay true to forget far less.
spacing: [1.0, 1.0, 1.0]
window: [224, 224]
training_view: [224, 224]
second_look: false
network_def#widths: [64, 128, 256, 512, 1024]
network_def#stem_stride: 1
network_def#light_decoder: false
network_def#mirror_edges: false

epochs: 80
steps_per_epoch: 1000
num_workers: 4
learning_rate: 0.001
optimizer#_target_: torch.optim.Adam
optimizer#weight_decay: 0.0003
schedule#warmup: 0.0
supervised_replay: false
loss#cross_entropy: 0.0
loss#alpha: 0.7
loss#beta: 1.5
train#memory#stratified: false
train#batches#foreground: 0.0
train#trainer#max_gradient_norm: .inf
