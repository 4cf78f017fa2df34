# The paper's first ablation.
virtual_nodes: 0
