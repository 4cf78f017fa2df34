# Learns the resection cavity, from label maps that have one and from simulated resections, with more varied windows.
cavity: true
epochs: 100
val_interval: 50
small_window_share: 0.85
learning_rate: 0.006
optimizer#weight_decay: 0.06
schedule#warmup: 0.02
schedule#hold: 0.55
train#trainer#fix_statistics_after: $0.92 * @epochs * @steps_per_epoch
train#augmentation#transforms#0#warp: 0.75
train#augmentation#transforms#0#degrees: 25
train#augmentation#transforms#4#prob: 0.2  # flips from head to foot
train#augmentation#transforms#5#prob: 0.06  # tumours that do not enhance
train#augmentation#transforms#8#prob: 0.2  # thick slices
train#augmentation#transforms#11#prob: 0.2  # faint enhancement
train#augmentation#transforms#12#prob: 0.12  # white matter lesions
