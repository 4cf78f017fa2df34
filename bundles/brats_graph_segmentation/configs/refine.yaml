# Training on from earlier weights (--pretrained_dir), with a lower rate and stronger changes of intensity.
seed: 1
epochs: 36
val_interval: 36
learning_rate: 0.002
train#trainer#fix_statistics_after: 0
train#augmentation#transforms#1#prob: 0.3
train#augmentation#transforms#1#gain: 0.3
train#augmentation#transforms#1#offset: 0.3
train#augmentation#transforms#1#bias: 0.1
