# The defaults of release 0.1. A run whose run.json has format 1 resumes with them; they need not be named.
epochs: 45
val_interval: 15
learning_rate: 0.006
spacing: [1.0, 1.0, 1.0]
window: [80, 64, 80]
network_def#widths: [16, 24, 48, 64]
train#augmentation#transforms#4#prob: 0.5
train#trainer#fix_statistics_after: $0.6 * @epochs * @steps_per_epoch

# That release's config had none of these keys. A run may have set those of the transforms 0 and 1 all the same.
added_later:
  second_look: false
  cleanup: {}
  network_def#auxiliary_level: 0
  network_def#mirror_levels: []
  network_def#voxel_graph_levels: []
  network_def#identity_start: false
  network_def#peer_bias: 0.0
  loss#fill_in: 0.0
  optimizer#orthogonal: false
  train#augmentation#transforms#0#foreground: 0.67
  train#augmentation#transforms#0#warp: 0.4
  train#augmentation#transforms#0#degrees: 25
  train#augmentation#transforms#0#elastic: 0.0
  train#augmentation#transforms#1#prob: 0.2
  train#augmentation#transforms#1#gain: 0.2
  train#augmentation#transforms#1#offset: 0.2
  train#augmentation#transforms#5#prob: 0.0
  train#augmentation#transforms#6#prob: 0.0
  train#augmentation#transforms#7#prob: 0.0
  train#augmentation#transforms#8#prob: 0.0
  train#augmentation#transforms#9#prob: 0.0
  train#augmentation#transforms#10#prob: 0.0
