# A few minutes on one core, at 2 mm: the budget of the ablations.
spacing: [2.0, 2.0, 2.0]
window: [48, 48, 48]
cavity: false
epochs: 5
subsets_per_step: 1
