# A plain U-Net.
hypergraph: false
