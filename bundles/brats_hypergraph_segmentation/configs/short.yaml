# A few minutes on one core, on coarse slices: the budget of the ablations.
spacing: [2.0, 2.0, 4.0]
window: [96, 96]
training_view: [96, 96]
epochs: 1
steps_per_epoch: 150
