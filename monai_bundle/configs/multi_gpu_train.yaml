# A last overlay of train.yaml, for torchrun. Each process has a GPU of its own, or the CPU, and its own batches.
device: {_target_: scripts.training.processes.join, device_name: "@device_name"}
train::trainer::network: {_target_: torch.nn.parallel.DistributedDataParallel, module: "@network"}
finalize:
  - $torch.distributed.destroy_process_group()
