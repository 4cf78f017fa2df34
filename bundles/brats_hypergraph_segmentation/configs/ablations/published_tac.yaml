# TAC with the paper's pairs and temperature.
loss#same_slice_pairs: false
loss#temperature: 1.0
