# Replay with labels, and no contrastive loss.
tac: false
