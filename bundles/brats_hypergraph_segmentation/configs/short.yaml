# A few minutes on one core, on every fourth slice: the budget of the ablations.
spacing: [1.25, 1.25, 4.0]
epochs: 1
steps_per_epoch: 150
