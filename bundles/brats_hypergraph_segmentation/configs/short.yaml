# A few minutes on one core, on every fourth slice: the budget of the ablations.
spacing: [1.0, 1.0, 4.0]
epochs: 1
steps_per_epoch: 150
