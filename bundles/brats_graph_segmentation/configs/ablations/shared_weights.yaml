# The paper's third ablation: one W and one a for all sequences.
shared_weights: true
