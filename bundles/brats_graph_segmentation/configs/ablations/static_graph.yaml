# The paper's second ablation: every pair of nodes is joined, whatever is missing.
dynamic_edges: false
