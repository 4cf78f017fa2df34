# TAC pairs a replayed slice with itself under the previous model, and not with other patients' slices.
loss#same_slice_pairs: true
loss#temperature: 0.2
