# Trains the cavity branch of earlier weights (--pretrained_dir), on simulated resections and on any labelled cavities.
# The rest of the network stays as it is.
cavity: true
seed: 1
epochs: 72
val_interval: $@epochs
learning_rate: 0.008
simulated_resections: 0.6
small_window_share: 0.88
train#inferer: {_target_: glioma_graph.cavity_training.CavityPass, subsets: "@subsets_per_step", t1c_alone: 0.15}
train#trainer#loss_function: {_target_: glioma_graph.cavity_training.CavityLoss}
train#batches#one_region_weight: 1.0
schedule#warmup: 0.02
schedule#hold: 0.25
train#augmentation#transforms#0#foreground: 0.85
train#augmentation#transforms#0#degrees: 25
train#augmentation#transforms#4#prob: 0.2  # upside down
train#augmentation#transforms#8#prob: 0.3  # thick slices
train#augmentation#transforms#11#prob: 0.15  # faint enhancement
