# Only the paper's hyperedges, of nearest neighbours.
network_def#mirror_edges: false
