# Stage 1: train PCNN to find tumors. Writes a new bundle to output_dir.
bundle_root: {_target_: scripts.location.bundle_root}
dataset_dir: data
manifests: [volumes.csv, slices.csv]
source_sequences: {nickparvar/cheng: T1c, gbm: T1c}
exclude_sources: [bohaju/brats]
output_dir: runs/detector
initial_weights: null
part_weights: null
device_name: auto
seed: 0
epochs: 10
batches_per_epoch: 500
batch_size: 32
learning_rate: 0.003
weight_decay: 0.05
val_interval: 4
mining: 4
shares:
  lesion: 22
  beside_lesion: 17
  stripped_lesion: 7
  stripped_clear: 2
  picture_lesion: 24
  picture_clear: 6
  healthy: 13
  not_brain: 4
  pasted: 10
  phantom: 1
  echo_planar: 1
  subtraction: 0.7

device: {_target_: scripts.hardware.choose_device, name: "@device_name"}
network_def: {_target_: scripts.networks.deployed.BrainTumorNet}
loaded_network:
  _target_: scripts.training.engine.load
  network: "@network_def"
  device: "@device"
  initial_weights: "@initial_weights"
part: detector
network: {_target_: scripts.training.engine.trainable, network: "@loaded_network", part: "@part", part_weights: "@part_weights"}
loss: {_target_: scripts.training.detector_loss.DetectorLoss}
optimizer:
  _target_: scripts.training.engine.ConvMuon
  network: "@network"
  lr: "@learning_rate"
  weight_decay: "@weight_decay"
lr_scheduler:
  _target_: torch.optim.lr_scheduler.OneCycleLR
  optimizer: "@optimizer"
  max_lr: "@learning_rate"
  total_steps: $@epochs * @batches_per_epoch + 1
  pct_start: 0.03
  anneal_strategy: linear
  cycle_momentum: false
prepare_batch: {_target_: scripts.training.engine.prepare_batch, _mode_: callable}

train:
  bank:
    _target_: scripts.training.bank.build_bank
    entries:
      _target_: scripts.manifest.read_manifests
      dataset_dir: "@dataset_dir"
      manifests: "@manifests"
      source_sequences: "@source_sequences"
      exclude_sources: "@exclude_sources"
      split: train
  dataset:
    _target_: scripts.training.detector_data.DetectorBatches
    bank: "@train::bank"
    shares: "@shares"
    batch_size: "@batch_size"
    batches: "@batches_per_epoch"
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@train::dataset", batch_size: null}
  inferer: {_target_: scripts.training.engine.AutocastInferer}
  handlers:
    - _target_: scripts.training.detector_data.HardSliceMiner
      _disabled_: $not @mining
      batches: "@train::dataset"
      strength: "@mining"
    - {_target_: LrScheduleHandler, lr_scheduler: "@lr_scheduler", epoch_level: false, print_lr: false}
    - {_target_: ValidationHandler, validator: "@validate::evaluator", interval: "@val_interval", epoch_level: true}
    - {_target_: scripts.training.progress.Progress, network: "@network_def", output_dir: "@output_dir"}
  trainer:
    _target_: SupervisedTrainer
    max_epochs: "@epochs"
    device: "@device"
    train_data_loader: "@train::dataloader"
    network: "@network"
    loss_function: "@loss"
    optimizer: "@optimizer"
    inferer: "@train::inferer"
    prepare_batch: "@prepare_batch"
    train_handlers: "@train::handlers"
    optim_set_to_none: true
    decollate: false

validate:
  bank:
    _target_: scripts.training.bank.build_bank
    reslice: false
    entries:
      _target_: scripts.manifest.read_manifests
      dataset_dir: "@dataset_dir"
      manifests: "@manifests"
      source_sequences: "@source_sequences"
      exclude_sources: "@exclude_sources"
      split: val
  dataset: {_target_: scripts.training.detector_data.PlainBatches, bank: "@validate::bank", batch_size: "@batch_size"}
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@validate::dataset", batch_size: null}
  inferer: {_target_: scripts.training.engine.AutocastInferer}
  key_metric:
    val_slice_auc:
      _target_: ROCAUC
      output_transform: {_target_: scripts.training.detector_loss.slice_scores, _mode_: callable}
  handlers:
    - {_target_: StatsHandler, iteration_log: false, name: validation}
  evaluator:
    _target_: SupervisedEvaluator
    device: "@device"
    val_data_loader: "@validate::dataloader"
    network: "@network"
    inferer: "@validate::inferer"
    prepare_batch: "@prepare_batch"
    key_val_metric: "@validate::key_metric"
    val_handlers: "@validate::handlers"
    decollate: false

output_bundle: {_target_: scripts.training.export.start_bundle, bundle_root: "@bundle_root", output_dir: "@output_dir"}
initialize:
  - $torch.manual_seed(@seed)
run:
  - "@output_bundle"
  - $@train::trainer.run()
