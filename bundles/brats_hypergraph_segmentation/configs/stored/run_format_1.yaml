# The defaults of release 0.1. A run whose run.json has format 1 resumes with them; they need not be named.
learning_rate: 0.004
spacing: [1.0, 1.0, 2.0]
window: [160, 192]
network_def#widths: [16, 32, 48, 64, 96]
loss#alpha: 0.7
loss#beta: 1.5
loss#distillation: 15.0
train#handlers#0#fusion_sharpness: 4.0

# That release's config had none of these keys. A run may have set those of the transforms all the same.
added_later:
  second_look: false
  cleanup: {}
  own_path: never
  network_def#mirror_edges: false
  loss#same_slice_pairs: false
  optimizer#orthogonal: false
  train#augmentation#transforms#0#warp: 0.5
  train#augmentation#transforms#0#degrees: 25
  train#augmentation#transforms#0#shift: 8
  train#augmentation#transforms#1#bias: 0.06
