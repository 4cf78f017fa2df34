# The encoders' features go straight to the decoder.
graph: false
