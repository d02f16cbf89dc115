# Stage 1: train PCNN to find tumors. Ends in a complete, calibrated bundle in output_dir. See docs/training.md.
bundle_root: {_target_: scripts.location.bundle_root}
dataset_dir: data
manifests: null  # those of manifest.csv, volumes.csv and slices.csv that exist
source_sequences: {nickparvar/cheng: T1c, gbm: T1c}
exclude_sources: [bohaju/brats]
split_column: split
train_splits: [train]
val_splits: [val]
output_dir: runs/detector
work_dir: {_target_: scripts.training.export.work_folder, output_dir: "@output_dir"}  # checkpoints, curves and leaks.csv
bundle_name: null
bundle_version: null
initial_weights: null
from_scratch: $not @initial_weights
part_weights: null
device_name: auto
workers: {_target_: scripts.training.processes.loader_workers, device: "@device", batch_size: "@batch_size"}
seed: 0
epochs: 10
batches_per_epoch: 500
batch_size: 32
optimizer_name: muon
learning_rate: 0.003
anneal: true
weight_decay: 0.05
val_interval: 4
mining: 6
shares:
  lesion: 22
  beside_lesion: 7
  enhanced_clear: 7
  vertex_and_base: 5
  stripped_lesion: 6
  stripped_clear: 1.5
  picture_lesion: 21
  picture_clear: 5
  stripped_picture_clear: 3
  large_other_lesion: 9
  small_other_lesion: 4
  healthy: 8
  not_brain: 2.5
  pasted: 7
  pasted_other: 2
  pasted_into_old: 2.5
  small_enhancing: 10
  mass: 10
  phantom: 0.8
  echo_planar: 0.7
  subtraction: 0.5

listed:
  _target_: scripts.datasets.manifest.read_manifests
  dataset_dir: "@dataset_dir"
  manifests: "@manifests"
  source_sequences: "@source_sequences"
  exclude_sources: "@exclude_sources"
  split_column: "@split_column"
entries: "@listed"
# The recipe goes into the bundle, and a checkpoint is taken up only under the same one.
recipe:
  seed: "@seed"
  epochs: "@epochs"
  batches_per_epoch: $len(@train::dataloader)
  batch_size: "@batch_size"
  optimizer: "@optimizer_name"
  learning_rate: "@learning_rate"
  anneal: "@anneal"
  weight_decay: "@weight_decay"
  train_splits: "@train_splits"
  part: "@part"
  from_scratch: "@from_scratch"
  details: "@details"
details: {mining: "@mining", shares: "@shares"}
data_record: {_target_: scripts.training.record.check_data, entries: "@entries", work_dir: "@work_dir"}
record:
  _target_: scripts.training.record.describe
  recipe: "@recipe"
  data: "@data_record"
  weights: ["@weights", "@part_weights"]

device: {_target_: scripts.hardware.choose_device, name: "@device_name"}
is_follower: {_target_: scripts.training.processes.is_follower, _requires_: "@device"}
part: detector
weights: {_target_: scripts.training.weights.starting_weights, initial_weights: "@initial_weights", bundle_root: "@bundle_root"}
classes: {_target_: scripts.training.weights.classes_beside, weights: "@weights"}
network_def: {_target_: scripts.networks.deployed.BrainTumorNet, classes: "@classes"}
loaded_network:
  _target_: scripts.training.weights.load_deployed
  network: "@network_def"
  weights: "@weights"
  part: "@part"
  from_scratch: "@from_scratch"
  part_weights: "@part_weights"
network: {_target_: scripts.training.engine.trainable, network: "@loaded_network", part: "@part", device: "@device"}
loss: {_target_: scripts.training.detector_loss.DetectorLoss}
errors: {_target_: scripts.training.detector_loss.slice_errors, _mode_: callable}
optimizer:
  _target_: scripts.training.optimizers.make_optimizer
  name: "@optimizer_name"
  network: "@network"
  lr: "@learning_rate"
  weight_decay: "@weight_decay"
lr_scheduler:
  _target_: scripts.training.optimizers.make_schedule
  optimizer: "@optimizer"
  steps: $@epochs * len(@train::dataloader)
  anneal: "@anneal"
prepare_batch: {_target_: scripts.training.engine.prepare_batch, _mode_: callable}

train:
  entries: {_target_: scripts.datasets.entry.of_splits, entries: "@entries", splits: "@train_splits"}
  slice_cache: {_target_: scripts.training.slice_cache.build_slice_cache, entries: "@train::entries"}
  dataset:
    _target_: scripts.training.detector_data.DetectorBatches
    data: "@train::slice_cache"
    proportions: "@shares"
    batch_size: "@batch_size"
    batches: "@batches_per_epoch"
  dataloader: {_target_: scripts.training.processes.make_loader, dataset: "@train::dataset", batch_size: null, workers: "@workers"}
  inferer: {_target_: scripts.training.engine.AutocastInferer}
  handlers:
    - _target_: scripts.training.mining.HardSliceMiner
      _disabled_: $not @mining
      difficulty: $getattr(@train::dataset, 'difficulty', None)
      errors: "@errors"
      strength: "@mining"
    - {_target_: LrScheduleHandler, lr_scheduler: "@lr_scheduler", epoch_level: false, print_lr: false}
    - _target_: ValidationHandler
      _disabled_: $not len(@validate::dataset)
      validator: "@validate::evaluator"
      interval: "@val_interval"
    - _target_: scripts.training.checkpoints.Checkpoints
      parts: {network: "@network", optimizer: "@optimizer", lr_scheduler: "@lr_scheduler", dataset: "@train::dataset"}
      record: "@record"
      work_dir: "@work_dir"
      seed: "@seed"
    - {_target_: scripts.training.progress.EpochMetrics, validator: "@validate::evaluator", batch_size: "@batch_size"}
    - {_target_: ignite.handlers.ProgressBar, _disabled_: "@is_follower", disable: null}
    - {_target_: StatsHandler, _disabled_: "@is_follower", name: epochs, iteration_log: false}
    - {_target_: TensorBoardStatsHandler, _disabled_: "@is_follower", log_dir: "@work_dir", iteration_log: false}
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
  entries: {_target_: scripts.datasets.entry.of_splits, entries: "@entries", splits: "@val_splits", required: false}
  slice_cache: {_target_: scripts.training.slice_cache.build_slice_cache, entries: "@validate::entries", reslice: false}
  dataset: {_target_: scripts.training.detector_data.PlainBatches, data: "@validate::slice_cache", batch_size: "@batch_size"}
  dataloader: {_target_: torch.utils.data.DataLoader, dataset: "@validate::dataset", batch_size: null}
  inferer: {_target_: scripts.training.engine.AutocastInferer}
  key_metric:
    val_slice_auc:
      _target_: ROCAUC
      output_transform: {_target_: scripts.training.detector_loss.slice_scores, _mode_: callable}
  handlers: []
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

writer:
  _target_: scripts.training.export.BundleWriter
  bundle_root: "@bundle_root"
  output_dir: "@output_dir"
  calibration_entries: "@validate::entries"
  unchanged_detector: null
  name: "@bundle_name"
  version: "@bundle_version"
trained_classes: "@classes"
finish: $@writer.write(@loaded_network, @trained_classes, @record)

# With --run_id average_heads, the train split's heads give a template that can replace models/template.npz.
template_file: template.npz
average_heads:
  - {_target_: scripts.errors.show_plainly}
  - {_target_: scripts.training.template.average_heads, entries: "@train::entries", path: "@template_file"}

initialize:
  - $torch.manual_seed(@seed)
run:
  - {_target_: scripts.errors.show_plainly}
  - "@device"
  - "@writer"
  - "@data_record"
  - $@train::trainer.run()
  - "@finish"
