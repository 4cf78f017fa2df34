# Trains under torchrun with DDP. Each rank takes the GPU of its LOCAL_RANK, and draws its own batch_size samples.
initialize:
  - $torch.cuda.is_available() and torch.cuda.set_device(int(os.environ['LOCAL_RANK']))
  - $torch.distributed.is_initialized() or torch.distributed.init_process_group(timeout=datetime.timedelta(hours=6))
  - $torch.manual_seed(@seed)
finalize:
  - $torch.distributed.destroy_process_group()
imports:
  - $import datetime
  - $import os
  - $import torch
